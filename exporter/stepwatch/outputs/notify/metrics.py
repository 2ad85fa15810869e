"""The metrics of delivery. A route is named by its kind (`alertmanager`, `slack`, `slack#2`), never by its URL."""

from stepwatch.metric import Metric

UP = Metric("stepwatch_notify_up", "0 if the last attempt to deliver by this route failed.", ("route",))
PENDING = Metric("stepwatch_notify_pending", "Alerts and endings that this route has yet to be told of.", ("route",))
SENT = Metric("stepwatch_notify_sent_total", "Messages or batches of alerts that were accepted.", ("route",), "counter")
FAILURES = Metric("stepwatch_notify_failures_total", "Attempts to deliver that failed.", ("route",), "counter")

METRICS = (UP, PENDING, SENT, FAILURES)
