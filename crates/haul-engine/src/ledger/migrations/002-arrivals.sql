-- One row, which numbers the runs. Runs that overlap have one number, and a repair has that of the run before it.
CREATE TABLE last_run (number INTEGER NOT NULL);
INSERT INTO last_run VALUES (0);

-- The number of the last run that saved the item's file.
ALTER TABLE item ADD COLUMN saved_in INTEGER;
-- The hash of a command of `--exec`, until a command has succeeded for the file. If it has failed, the item keeps its
-- state and has the cause `command`.
ALTER TABLE item ADD COLUMN hook_due TEXT;
-- Whether the run that last finished the item had `--archive`, so that its file may have been taken away.
ALTER TABLE item ADD COLUMN is_archived INTEGER;
