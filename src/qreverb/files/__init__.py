"""Files: a lab's records, and saved models."""
