"""One record for each axis, optimizer, kind of cell, table and figure. All lists derive from it."""
