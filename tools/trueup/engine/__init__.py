"""Everything that the source checkers share: files, settings, names, the cache, edits and safe writing."""
