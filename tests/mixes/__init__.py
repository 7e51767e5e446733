"""Every operation against seeded mixes of adversaries. See docs/evidence.md."""
