-- Each `id` is a hash of what only the browser has, and each `sealed` is encrypted with another hash of the same.

-- The answer that a form got, for when the same form arrives again.
CREATE TABLE form_answer (
    id BYTEA PRIMARY KEY,
    -- A hash that the forms about one job or book share.
    subject BYTEA,
    -- Null while the form is being acted on.
    sealed BYTEA,
    created_at BIGINT NOT NULL
);
CREATE INDEX form_answer_subject ON form_answer (subject) WHERE subject IS NOT NULL;

-- What was typed into a form that was refused, and why it was.
-- `sealed` comes last, so that SQLite need not read through a long draft to reach its time.
CREATE TABLE form_draft (id BYTEA PRIMARY KEY, created_at BIGINT NOT NULL, sealed BYTEA NOT NULL);
