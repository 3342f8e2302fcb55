"""Self-contained HTML reports, each opening with a plain verdict."""
