-- A download's worker reports on its own chunk, since a job may have several at once.
ALTER TABLE job DROP COLUMN reason;
ALTER TABLE job DROP COLUMN receiving;
ALTER TABLE job DROP COLUMN noted_at;
ALTER TABLE chunk ADD COLUMN reason TEXT;
ALTER TABLE chunk ADD COLUMN bytes_per_second BIGINT NOT NULL DEFAULT 0;
ALTER TABLE chunk ADD COLUMN reported_at BIGINT NOT NULL DEFAULT 0;

-- How far a download's biggest unfinished files have come. They outlive their chunks, as they do a pause.
CREATE TABLE partial_file (
    job_id BIGINT NOT NULL REFERENCES job ON DELETE CASCADE,
    name TEXT NOT NULL,
    received BIGINT NOT NULL,
    length BIGINT,
    PRIMARY KEY (job_id, name)
);

-- The engine's warnings about files that it has saved.
CREATE TABLE file_warning (
    job_id BIGINT NOT NULL REFERENCES job ON DELETE CASCADE,
    warning TEXT NOT NULL,
    PRIMARY KEY (job_id, warning)
);

-- Whether servers may name a download's files. The index finds whether a name is taken.
ALTER TABLE job ADD COLUMN uses_server_names BIGINT NOT NULL DEFAULT 0;
CREATE INDEX job_row_lower_name ON job_row (job_id, lower(name)) WHERE name IS NOT NULL;

-- The rows that repeat an earlier row's book or file, and those that were cancelled and have not been tried since.
ALTER TABLE job ADD COLUMN repeated_rows BIGINT NOT NULL DEFAULT 0;
ALTER TABLE job ADD COLUMN cancelled_rows BIGINT NOT NULL DEFAULT 0;
ALTER TABLE job DROP COLUMN is_cancelled;
UPDATE job SET
    repeated_rows = (
        SELECT count(isbn) - count(DISTINCT isbn) + count(name) - count(DISTINCT name) FROM job_row WHERE job_id = job.id
    ),
    cancelled_rows = (
        SELECT count(*) FROM job_row WHERE job_id = job.id AND state = 2 AND cause = 'The job was cancelled.'
    );
