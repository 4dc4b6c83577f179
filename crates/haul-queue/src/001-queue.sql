CREATE TABLE queue_group (
    name TEXT PRIMARY KEY,
    -- The group with the lowest turn is served next.
    turn BIGINT NOT NULL,
    -- When its first message may be handed out, which is when its lease ends. Null while the group is empty.
    due BIGINT
);
CREATE INDEX queue_group_turn ON queue_group (turn);
CREATE INDEX queue_group_waiting ON queue_group (turn) WHERE due IS NOT NULL;

CREATE TABLE queue_message (
    number BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    group_name TEXT NOT NULL,
    body TEXT NOT NULL,
    deliveries BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX queue_message_order ON queue_message (group_name, number);
