-- The database's own account of who committed when. A commit holds its share of the ownership row from before its
-- number is drawn here, and a grant draws its number only once it has that row to itself.
CREATE TABLE audit (number bigserial, is_grant boolean, epoch bigint, backend integer);

-- A row here makes the next commit drop its session's locks, as a proxy that pools connections might.
CREATE TABLE slips ();

CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = public AS $$
BEGIN
    INSERT INTO audit (is_grant, epoch, backend) VALUES (TG_TABLE_NAME = 'ownership', NEW.epoch, pg_backend_pid());
    IF TG_TABLE_NAME = 'commits' THEN
        DELETE FROM slips;
        IF FOUND THEN
            PERFORM pg_advisory_unlock_all();
        END IF;
    END IF;
    RETURN NULL;
END
$$;

CREATE TRIGGER audit AFTER UPDATE OF epoch ON graftmq.ownership FOR EACH ROW EXECUTE FUNCTION audit();
CREATE TRIGGER audit AFTER INSERT ON graftmq.commits FOR EACH ROW EXECUTE FUNCTION audit();
