"""Sequences of what users do and of the playbooks, with what must hold after each step. See docs/lab.md."""
