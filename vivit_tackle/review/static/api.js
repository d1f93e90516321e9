// Requests to the server. Each carries the token from the page's own address.

const token = new URLSearchParams(location.search).get("token");

export const address = (path, query = {}) => `/api/${path}?${new URLSearchParams({ ...query, token })}`;

// A refusal carries the server's whole answer, which may hold a fresh list.
export async function request(path, { query, body, ...options } = {}) {
  const json = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const sent = body instanceof Blob ? { method: "PUT", body } : body ? json : {};
  const response = await fetch(address(path, query), { ...sent, ...options }).catch(() => {
    const message = "The server does not answer. Start vivit-tackle review again, and open the address that it prints.";
    throw Object.assign(new Error(message), { isOffline: true });
  });
  const isJson = response.headers.get("Content-Type") === "application/json";
  const answer = await (isJson ? response.json() : response.blob());
  if (!response.ok) throw Object.assign(new Error(answer.error ?? response.statusText), { answer, isOffline: response.status === 403 });
  return answer;
}
