-- The lists that items came from. Items that came from none belong to the list with the empty label.
CREATE TABLE list (
    id INTEGER PRIMARY KEY,
    label TEXT NOT NULL UNIQUE,
    -- Whether the last run read it to its end.
    is_complete INTEGER NOT NULL,
    -- Whether the ledger must outlive a run that ends well.
    is_kept INTEGER NOT NULL
);

CREATE TABLE item (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    -- The name in lower case.
    fold TEXT NOT NULL,
    is_derived INTEGER NOT NULL,
    -- The identity of the URL, where a derived name cannot be worked out from the URL alone.
    source TEXT,
    url TEXT NOT NULL,
    checksum TEXT,
    -- JSON: mirrors, headers and the list's other columns.
    details TEXT,
    list INTEGER NOT NULL,
    line INTEGER NOT NULL,
    -- The run that last took the item. While that run lives, a pending item is its own.
    run INTEGER NOT NULL,
    -- 0 pending, 1 done, 2 failed.
    state INTEGER NOT NULL,
    cause_kind TEXT,
    cause TEXT,
    -- The file under the name. `modified` is in nanoseconds, and null for a file that haul did not write.
    size INTEGER,
    modified INTEGER,
    crc32 INTEGER,
    -- The time of a file that haul did not write, when it was taken for this item's.
    found INTEGER,
    -- Whether `run` is asking if this done item has changed, which makes it that run's own too.
    is_updating INTEGER,
    -- JSON: the server's validators for that file.
    version TEXT,
    -- JSON: the synced bytes of an unfinished file.
    checkpoint TEXT
);
CREATE INDEX item_by_fold ON item (fold);
CREATE INDEX item_by_source ON item (source) WHERE source IS NOT NULL;
CREATE INDEX item_with_checkpoint ON item (id) WHERE checkpoint IS NOT NULL;

-- Rows that failed before they became items. They are replaced each time that their list is read.
CREATE TABLE rejected (
    list INTEGER NOT NULL,
    line INTEGER NOT NULL,
    name TEXT,
    url TEXT NOT NULL,
    checksum TEXT,
    details TEXT,
    cause_kind TEXT NOT NULL,
    cause TEXT NOT NULL
);
CREATE INDEX rejected_by_url ON rejected (url, name, list);
