-- A library of format version 2. records.py says what the columns of videos and tackles mean.

CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL); -- as JSON

CREATE TABLE videos (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    fingerprint TEXT NOT NULL,
    name TEXT NOT NULL,
    path TEXT NOT NULL,
    state TEXT NOT NULL,
    origin TEXT NOT NULL,
    folder TEXT,
    day TEXT NOT NULL,
    is_dated INTEGER NOT NULL,
    editors TEXT NOT NULL,
    wanted TEXT,
    urgency INTEGER NOT NULL,
    asked INTEGER NOT NULL,
    note TEXT,
    is_strange INTEGER NOT NULL
);
CREATE INDEX videos_by_fingerprint ON videos (fingerprint);
CREATE INDEX videos_by_path ON videos (path);
CREATE INDEX videos_by_origin ON videos (origin);
CREATE INDEX videos_waiting ON videos (urgency, id) WHERE wanted IS NOT NULL;

CREATE TABLE tackles (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    video INTEGER NOT NULL REFERENCES videos ON DELETE CASCADE,
    revision INTEGER NOT NULL,
    contact_frame INTEGER,
    contact_seconds REAL,
    label INTEGER,
    satt3_score INTEGER,
    athlete TEXT,
    session TEXT,
    notes TEXT,
    athlete_x REAL,
    athlete_y REAL,
    capture_fps REAL,
    pred_fpoc_frame INTEGER,
    is_removed INTEGER NOT NULL,
    left_at INTEGER,
    public_id TEXT
);
CREATE UNIQUE INDEX tackles_by_public_id ON tackles (public_id);
CREATE INDEX tackles_by_video ON tackles (video);
CREATE INDEX tackles_by_revision ON tackles (revision);

-- The log. An edit's id is the library's revision after it. Its source is page:ID, sheet:ID or model.
CREATE TABLE edits (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time TEXT NOT NULL,
    source TEXT NOT NULL,
    action TEXT NOT NULL,
    is_undone INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE changes (
    edit INTEGER NOT NULL REFERENCES edits,
    tackle INTEGER NOT NULL REFERENCES tackles ON DELETE CASCADE,
    field TEXT NOT NULL,
    before TEXT NOT NULL, -- the values of the field's columns, as JSON
    after TEXT NOT NULL
);
CREATE INDEX changes_by_edit ON changes (edit);
CREATE INDEX changes_by_tackle ON changes (tackle);

-- Everyone who has been named. One who is not listed shows only while a tackle has their name.
CREATE TABLE athletes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    is_listed INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE models (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    digest TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    reliability TEXT NOT NULL, -- as JSON
    origin TEXT NOT NULL, -- a sentence
    file TEXT -- in models/. One that is known only from a ranked list has none.
);
CREATE TABLE scores (
    tackle INTEGER PRIMARY KEY REFERENCES tackles ON DELETE CASCADE,
    model INTEGER NOT NULL REFERENCES models,
    guess TEXT NOT NULL -- the scored Tackle, as JSON
);
CREATE TABLE overlays (tackle INTEGER PRIMARY KEY REFERENCES scores ON DELETE CASCADE, overlay TEXT NOT NULL);

CREATE TABLE sheets (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    path TEXT NOT NULL UNIQUE, -- whole, or in the library
    revision INTEGER NOT NULL DEFAULT 0, -- that it was last in step with
    digest TEXT, -- of its bytes as they were then
    layout TEXT, -- as JSON
    tackles TEXT -- of each of its lines, as JSON
);
-- The videos that a user's sheet is for, by the names that it has for them.
CREATE TABLE covers (
    sheet INTEGER NOT NULL REFERENCES sheets ON DELETE CASCADE,
    video INTEGER NOT NULL REFERENCES videos ON DELETE CASCADE,
    name TEXT NOT NULL,
    PRIMARY KEY (video, sheet)
);
CREATE TABLE lines (
    sheet INTEGER NOT NULL REFERENCES sheets ON DELETE CASCADE,
    tackle INTEGER NOT NULL REFERENCES tackles ON DELETE CASCADE,
    added INTEGER NOT NULL DEFAULT 0, -- the revision from which copies of the sheet have this row
    base TEXT, -- the row when it was last read with no revision, as JSON by field
    PRIMARY KEY (tackle, sheet)
);
CREATE TABLE conflicts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sheet TEXT NOT NULL, -- its file's name
    tackle INTEGER NOT NULL REFERENCES tackles ON DELETE CASCADE,
    field TEXT NOT NULL,
    theirs TEXT NOT NULL, -- the columns that taking the sheet's side would set, as JSON
    is_old INTEGER NOT NULL, -- the sheet has what it had before an edit, as an older copy would
    edit INTEGER, -- the merge that found it
    settled_by INTEGER, -- the edit that chose a side
    UNIQUE (tackle, sheet, field, theirs)
);

-- A digest of each ranked list with each name in it that has been taken in.
CREATE TABLE listed (digest TEXT PRIMARY KEY) WITHOUT ROWID;

-- Tackles that were deleted for good, so that an old copy of a sheet does not bring one back.
CREATE TABLE erased_tackles (public_id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TRIGGER on_tackle_deleted AFTER DELETE ON tackles BEGIN INSERT INTO erased_tackles VALUES (old.public_id); END;

-- Videos that were deleted for good, so that a folder which still holds one does not bring it back.
CREATE TABLE erased (fingerprint TEXT PRIMARY KEY);
