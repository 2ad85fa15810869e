"""What stepwatch has to say: the kinds of finding, the log that keeps them, and the alerts that publish them."""
