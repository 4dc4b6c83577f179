-- Times are milliseconds since 1970, and truth values are 0 or 1.

CREATE TABLE setting (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE account (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name TEXT NOT NULL,
    folded_name TEXT NOT NULL UNIQUE,
    -- An Argon2 hash, or null until a link has been used to choose a password.
    password TEXT
);

CREATE TABLE secret (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    hash BYTEA NOT NULL UNIQUE,
    -- session, token, link, or setup, which belongs to no account.
    kind TEXT NOT NULL,
    account_id BIGINT REFERENCES account ON DELETE CASCADE,
    label TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT
);
CREATE INDEX secret_account ON secret (account_id, kind);

CREATE TABLE sign_in_try (folded_name TEXT PRIMARY KEY, tries BIGINT NOT NULL, last_at BIGINT NOT NULL);

CREATE TABLE job (
    id BIGINT PRIMARY KEY,
    account_id BIGINT NOT NULL REFERENCES account ON DELETE CASCADE,
    -- import or download.
    kind TEXT NOT NULL,
    label TEXT NOT NULL,
    -- What its owner should know about how the list was read, a line each.
    warnings TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    resumed_at BIGINT NOT NULL,
    -- When a chunk was last cut from it. A user's jobs take turns by this.
    cut_at BIGINT NOT NULL DEFAULT 0,
    -- Whether it may have waiting rows. This only spares the search for work; its state comes from its rows.
    is_open BIGINT NOT NULL DEFAULT 1,
    is_started BIGINT NOT NULL DEFAULT 0,
    is_paused BIGINT NOT NULL DEFAULT 0,
    is_cancelled BIGINT NOT NULL DEFAULT 0,
    bytes BIGINT NOT NULL DEFAULT 0,
    -- What a download's worker said last, and when.
    partial_bytes BIGINT NOT NULL DEFAULT 0,
    reason TEXT,
    receiving TEXT,
    noted_at BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX job_account ON job (account_id, created_at);
CREATE INDEX job_open ON job (cut_at) WHERE is_open = 1;

CREATE TABLE job_row (
    job_id BIGINT NOT NULL REFERENCES job ON DELETE CASCADE,
    number BIGINT NOT NULL,
    line BIGINT NOT NULL,
    -- 0 waiting, 1 done, 2 failed.
    state BIGINT NOT NULL,
    settled_at BIGINT NOT NULL,
    -- The look-up service that is asked next, or 'download'.
    service TEXT NOT NULL,
    -- The ISBN or URL as it was given.
    written TEXT NOT NULL,
    cause TEXT,
    -- An import's columns. A row with no ISBN cannot be tried again until it is corrected.
    isbn BIGINT,
    title TEXT,
    shelf TEXT,
    rating BIGINT,
    -- Whether a service has failed on it, so that it cannot be called not found.
    is_in_doubt BIGINT NOT NULL DEFAULT 0,
    -- A download's columns. The same goes for a row with no name. Rows with the same name are one file.
    name TEXT,
    entry TEXT,
    chunk_id BIGINT,
    bytes BIGINT,
    PRIMARY KEY (job_id, number)
);
CREATE INDEX job_row_state ON job_row (job_id, state, settled_at);
CREATE INDEX job_row_next ON job_row (job_id, service, number) WHERE state = 0;
CREATE INDEX job_row_isbn ON job_row (isbn) WHERE state = 0 AND isbn IS NOT NULL;
CREATE INDEX job_row_name ON job_row (name, job_id) WHERE name IS NOT NULL;

-- Deleted download jobs whose files are still to be removed.
CREATE TABLE discarded_job (id BIGINT PRIMARY KEY);

CREATE TABLE chunk (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    account_id BIGINT NOT NULL,
    service TEXT NOT NULL,
    lane BIGINT NOT NULL,
    job_id BIGINT NOT NULL,
    -- The span in which a download's rows lie. A look-up's ISBNs are its claims.
    first_row BIGINT NOT NULL,
    last_row BIGINT NOT NULL,
    -- The number of its current lease, and how many leases in a row have ended without a word.
    lease BIGINT NOT NULL DEFAULT 0,
    lost_leases BIGINT NOT NULL DEFAULT 0,
    -- How often its service has put it off.
    setbacks BIGINT NOT NULL DEFAULT 0,
    -- When its message is to be sent, or sent again in case it was lost.
    send_at BIGINT NOT NULL,
    UNIQUE (account_id, service, lane)
);

CREATE TABLE claim (isbn BIGINT PRIMARY KEY, chunk_id BIGINT NOT NULL REFERENCES chunk ON DELETE CASCADE);
CREATE INDEX claim_chunk ON claim (chunk_id);

CREATE TABLE service (
    name TEXT PRIMARY KEY,
    next_request_at BIGINT NOT NULL DEFAULT 0,
    day_began_at BIGINT NOT NULL DEFAULT 0,
    requests_today BIGINT NOT NULL DEFAULT 0,
    setbacks BIGINT NOT NULL DEFAULT 0,
    paused_until BIGINT NOT NULL DEFAULT 0,
    reason TEXT
);

CREATE TABLE book (
    isbn BIGINT PRIMARY KEY,
    details TEXT NOT NULL,
    -- Its words in lower case and without accents.
    search TEXT NOT NULL,
    service TEXT NOT NULL,
    found_at BIGINT NOT NULL,
    cover_due_at BIGINT,
    cover_tries BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX book_cover_due ON book (cover_due_at) WHERE cover_due_at IS NOT NULL;

CREATE TABLE cover (isbn BIGINT PRIMARY KEY, media_type TEXT NOT NULL, bytes BYTEA NOT NULL);

CREATE TABLE miss (
    isbn BIGINT NOT NULL,
    service TEXT NOT NULL,
    -- Whether the service said that it does not know the book, or only failed on it.
    is_clear BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (isbn, service)
);

CREATE TABLE library (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    account_id BIGINT NOT NULL REFERENCES account ON DELETE CASCADE,
    isbn BIGINT NOT NULL,
    shelf TEXT,
    rating BIGINT,
    UNIQUE (account_id, isbn)
);
CREATE INDEX library_order ON library (account_id, id);
