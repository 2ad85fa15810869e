"""The test of stepwatch on a real GPU. Run it with scripts/test-gpu."""
