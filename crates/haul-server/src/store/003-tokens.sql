-- What tells a user's API tokens apart: the last characters of each, and when it was last used. A token from before
-- this migration gets both at its next use.
ALTER TABLE secret ADD COLUMN ending TEXT;
ALTER TABLE secret ADD COLUMN used_at BIGINT;
