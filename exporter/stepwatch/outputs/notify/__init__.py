"""Sends alerts to Alertmanager, and messages to chat and mail, without the need for Prometheus."""
