-- Keeps what a reader brought with each book, and gives the library its keys for searching and sorting.

-- `reading` is the JSON of a `Reading`. Where it is null, `shelf` and `rating` are all that is known.
ALTER TABLE job_row ADD COLUMN reading TEXT;

ALTER TABLE library ADD COLUMN imported_at BIGINT NOT NULL DEFAULT 0;
-- What the owner has changed, which later imports leave alone.
ALTER TABLE library ADD COLUMN are_shelves_edited BIGINT NOT NULL DEFAULT 0;
ALTER TABLE library ADD COLUMN is_rating_edited BIGINT NOT NULL DEFAULT 0;
-- The keys are bytes, so that their order does not depend on the database's locale. Null is for a missing value.
ALTER TABLE library ADD COLUMN title_key BYTEA;
ALTER TABLE library ADD COLUMN author_key BYTEA;
ALTER TABLE library ADD COLUMN added_key BYTEA;
ALTER TABLE library ADD COLUMN read_key BYTEA;
-- If this is null, haul makes all the book's keys and its rows in `shelving` when it next opens the database.
ALTER TABLE library ADD COLUMN search_key TEXT;
-- This comes last, so that SQLite need not read through a long review to reach the keys.
ALTER TABLE library ADD COLUMN reading TEXT;

-- A book was imported when its first row was done. If that job is gone, the time at which it was found stands in.
UPDATE library SET imported_at = coalesce((SELECT found_at FROM book WHERE book.isbn = library.isbn), 0);
UPDATE library SET imported_at = done.settled_at
FROM (
    SELECT account_id, isbn, min(settled_at) AS settled_at FROM job_row JOIN job ON job.id = job_id
    WHERE state = 1 AND isbn IS NOT NULL GROUP BY account_id, isbn
) AS done
WHERE done.account_id = library.account_id AND done.isbn = library.isbn;

CREATE INDEX library_title ON library (account_id, title_key, id);
CREATE INDEX library_author ON library (account_id, author_key, id);
CREATE INDEX library_rating ON library (account_id, rating, id);
CREATE INDEX library_added ON library (account_id, added_key, id);
CREATE INDEX library_read ON library (account_id, read_key, id);
CREATE INDEX library_without_keys ON library (account_id, isbn) WHERE search_key IS NULL;

-- A row for each of the shelves in `library.reading`.
CREATE TABLE shelving (
    account_id BIGINT NOT NULL,
    isbn BIGINT NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (account_id, isbn, name),
    FOREIGN KEY (account_id, isbn) REFERENCES library (account_id, isbn) ON DELETE CASCADE
);
CREATE INDEX shelving_name ON shelving (account_id, name, isbn);
