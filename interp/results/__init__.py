"""The results file, and what can be said from it alone: transitions, findings and the summary."""
