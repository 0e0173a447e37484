-- One row: whose store this is, and who owns it now.
CREATE TABLE ownership (
    version    integer  NOT NULL,
    broker     text     NOT NULL,
    epoch      bigint   NOT NULL DEFAULT 0,
    lease      interval NOT NULL DEFAULT '0',
    -- The commit that the entries are as of.
    checkpoint bigint   NOT NULL DEFAULT 0,
    only_row   boolean  PRIMARY KEY DEFAULT true CHECK (only_row)
);

-- The last checkpoint, which has no changes, and every commit since. Vacuum does not shrink the tables, since the
-- lock that it needs for that would hold up commits.
CREATE TABLE commits (
    sequence bigint  PRIMARY KEY,
    epoch    bigint  NOT NULL,
    changes  bytea   NOT NULL,
    checksum integer NOT NULL
) WITH (vacuum_truncate = off, toast.vacuum_truncate = off);

-- These rows last for moments, so compressing them would not pay.
ALTER TABLE commits ALTER changes SET STORAGE EXTERNAL;

CREATE TABLE entries (
    key      bytea   PRIMARY KEY,
    value    bytea   NOT NULL,
    checksum integer NOT NULL
) WITH (vacuum_truncate = off, toast.vacuum_truncate = off, autovacuum_vacuum_scale_factor = 0.05);

-- The owner advances it to show that it lives. Standbys only look whether it moves, so no clocks need agree.
CREATE SEQUENCE renewals;

-- Every write calls this first. The row lock lasts until the write ends, so a new epoch either waits for the write
-- or stops it.
CREATE FUNCTION fence(claimed bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    actual bigint;
BEGIN
    SELECT epoch INTO actual FROM ownership FOR SHARE;
    IF actual IS DISTINCT FROM claimed THEN
        RAISE 'its epoch is %, not %', actual, claimed USING ERRCODE = 'GM001';
    END IF;
    IF NOT current_setting('fsync')::boolean THEN
        RAISE 'the server has been set to fsync = off, so a commit would not be on disk';
    END IF;
END
$$;
