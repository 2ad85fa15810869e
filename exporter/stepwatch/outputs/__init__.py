"""The outputs: metrics, pages, reports and notifications."""
