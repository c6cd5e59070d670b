-- A partition's checkpoint is a set of named parts. A part is the MessagePack blocks of its name, in order.
CREATE TABLE blocks (
    sequence INTEGER PRIMARY KEY,
    partition INTEGER NOT NULL,
    part TEXT NOT NULL,
    bytes BLOB NOT NULL
) STRICT;

CREATE INDEX blocks_by_part ON blocks (partition, part);
