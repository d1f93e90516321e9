// Reads athletes' names from pasted text: one name a line, or the rows of a spreadsheet or a CSV file.

const NUMBER = /^#?\s*\d+$/;
const FULL_NAME_HEADER = /^((full|player|athlete)('s)? )?names?$|^(player|athlete)s?$/i;
const FIRST_NAME_HEADER = /^(first|given)( ?name)?$/i;
const LAST_NAME_HEADER = /^((last|family)( ?name)?|surname)$/i;
const NUMBER_HEADER = /^((jersey|shirt|player) ?)?(#|no\.?|num\.?|number)$|^jersey$/i;

// A tab takes precedence, since a cell that is copied from a spreadsheet has its commas unquoted.
function splitLine(line) {
  const cells = line.includes("\t") ? line.split("\t") : line.split(/[,;](?=(?:[^"]*"[^"]*")*[^"]*$)/);
  return cells.map((cell) => cell.trim().replace(/^"(.*)"$/, (_, quoted) => quoted.replaceAll('""', '"')));
}

// Returns the indices of the name's columns and of the number's, or null if `cells` is not a header.
function parseHeader(cells) {
  const findColumns = (...patterns) => patterns.map((pattern) => cells.findIndex((cell) => pattern.test(cell.replaceAll("_", " ")))).filter((index) => index >= 0);
  const [fullName, nameParts] = [findColumns(FULL_NAME_HEADER), findColumns(FIRST_NAME_HEADER, LAST_NAME_HEADER)];
  const nameColumns = fullName.length ? fullName : nameParts;
  const [numberColumn] = findColumns(NUMBER_HEADER);
  const isHeader = (nameColumns.length > 0 || numberColumn !== undefined) && !cells.some((cell) => NUMBER.test(cell));
  return isHeader ? { nameColumns, numberColumn, columnCount: cells.length } : null;
}

// With no header, the name is the first text cell if that has several words. Otherwise the next cell completes it.
function parseRow(line, header) {
  const cells = splitLine(line);
  const isTabbed = line.includes("\t");
  // An unquoted "Quill, Zed" has one cell more than its header.
  if (header?.nameColumns.length && (isTabbed || cells.length === header.columnCount)) {
    return { name: header.nameColumns.map((index) => cells[index] ?? "").join(" ").trim(), number: cells[header.numberColumn] };
  }
  const numbers = cells.filter((cell) => NUMBER.test(cell));
  const texts = cells.filter((cell) => cell && !NUMBER.test(cell));
  if (!texts.length && numbers.length > 1) throw new Error(`“${line.trim()}” has several numbers and no name. Put one athlete on each line.`);
  if (!isTabbed) return { name: texts.join(", "), number: numbers[0] };
  return { name: /[\s,]/.test(texts[0]) ? texts[0] : texts.slice(0, 2).join(" "), number: numbers[0] };
}

// Returns the names. A number is used only where there is no name, or to tell two athletes of one name apart.
export function parseRoster(text) {
  const lines = text.split(/\r?\n/).filter((line) => line.trim());
  const header = lines.length ? parseHeader(splitLine(lines[0])) : null;
  const rows = lines.slice(header ? 1 : 0).map((line) => parseRow(line, header)).map(({ name, number = "" }) => ({ name, number: number.replace(/^#\s*/, "") }));
  const hasNamesake = ({ name, number }) => rows.some((other) => other.name.toLowerCase() === name.toLowerCase() && other.number !== number);
  return rows.map((row) => (row.name && row.number && hasNamesake(row) ? `${row.name} #${row.number}` : row.name || row.number)).filter(Boolean);
}
