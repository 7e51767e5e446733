"""The crash matrix, and the other tests of what happens when things break in mid-run. See docs/evidence.md."""
