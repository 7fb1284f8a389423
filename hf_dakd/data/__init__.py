"""Files to rows: reading, columns, labels, splitting, mining and collating."""
