-- How often a row has been tried again after it failed.
ALTER TABLE job_row ADD COLUMN retries BIGINT NOT NULL DEFAULT 0;

-- What has been typed into a failed row and is not sent yet, or was refused. `draft` is the JSON of a `RowDraft`.
CREATE TABLE row_draft (
    job_id BIGINT NOT NULL REFERENCES job ON DELETE CASCADE,
    number BIGINT NOT NULL,
    draft TEXT NOT NULL,
    PRIMARY KEY (job_id, number)
);

-- The last search for a failed row's book by its title and author.
CREATE TABLE row_search (
    job_id BIGINT NOT NULL REFERENCES job ON DELETE CASCADE,
    number BIGINT NOT NULL,
    title TEXT NOT NULL,
    author TEXT NOT NULL,
    -- Its place among the searches that were asked for together. The lowest of any user goes first.
    turn BIGINT NOT NULL,
    -- When a server may next take it up, or null once it has ended.
    due_at BIGINT,
    failures BIGINT NOT NULL DEFAULT 0,
    -- It ends with one of these: the JSON of the books that were found, or why the service could not be asked.
    matches TEXT,
    problem TEXT,
    PRIMARY KEY (job_id, number)
);
CREATE INDEX row_search_due ON row_search (turn, due_at) WHERE due_at IS NOT NULL;
