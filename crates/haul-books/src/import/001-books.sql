-- The state of `haul books`: the catalogue and the rate limits. The server's schema has the same three tables.
-- Times are milliseconds since 1970, and truth values are 0 or 1.

CREATE TABLE IF NOT EXISTS service (
    name TEXT PRIMARY KEY,
    next_request_at BIGINT NOT NULL DEFAULT 0,
    day_began_at BIGINT NOT NULL DEFAULT 0,
    requests_today BIGINT NOT NULL DEFAULT 0,
    -- Its failures since it last answered.
    setbacks BIGINT NOT NULL DEFAULT 0,
    paused_until BIGINT NOT NULL DEFAULT 0,
    reason TEXT
);

CREATE TABLE IF NOT EXISTS book (
    isbn BIGINT PRIMARY KEY,
    details TEXT NOT NULL,
    search TEXT NOT NULL,
    service TEXT NOT NULL,
    found_at BIGINT NOT NULL,
    cover_due_at BIGINT,
    cover_tries BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE IF NOT EXISTS miss (
    isbn BIGINT NOT NULL,
    service TEXT NOT NULL,
    -- Whether the service said that it does not know the book, or only failed on it.
    is_clear BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (isbn, service)
);

-- The first release kept a whole server's schema here. Nothing in its other tables outlived a run.
DROP TABLE IF EXISTS claim;
DROP TABLE IF EXISTS chunk;
DROP TABLE IF EXISTS job_row;
DROP TABLE IF EXISTS job;
DROP TABLE IF EXISTS discarded_job;
DROP TABLE IF EXISTS library;
DROP TABLE IF EXISTS cover;
DROP TABLE IF EXISTS secret;
DROP TABLE IF EXISTS sign_in_try;
DROP TABLE IF EXISTS account;
DROP TABLE IF EXISTS setting;
DROP TABLE IF EXISTS queue_message;
DROP TABLE IF EXISTS queue_group;
DELETE FROM haul_format WHERE part IN ('queue', 'server');
-- That release checks only this part. A version that it does not know makes it say that the database is newer.
INSERT INTO haul_format VALUES ('server', 1000);
