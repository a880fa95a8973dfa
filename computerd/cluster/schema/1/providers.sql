-- Which clients provide modules to a workspace. By name, since that needs no workspace to exist yet.
CREATE TABLE providers (
    workspace text COLLATE "C" PRIMARY KEY,
    modules text NOT NULL  -- JSON: for each module, the address of its client's daemon, and that client's id
);
