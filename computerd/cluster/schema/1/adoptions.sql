-- What `computerd cluster adopt` has moved in, so that another run goes on where the last one ended.
CREATE TABLE adopted (
    adoption text NOT NULL,              -- the id in the state folder's mark
    name text NOT NULL,                  -- that the workspace has in that folder. '' for administrators' tokens
    PRIMARY KEY (adoption, name)
);
