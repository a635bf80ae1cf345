"""Classification on a user's table: its cells, their meaning as numbers, and the task."""
