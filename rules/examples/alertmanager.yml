# alertmanager --config.file=rules/examples/alertmanager.yml
# For alerts from Prometheus, and for those that `stepwatch serve --alertmanager.url` posts.
route:
  receiver: researchers
  # One message for all that is wrong with a run. For one message per kind of trouble, use [alertname, site].
  group_by: [site, run]
  # Long enough for a GPU's fault to arrive and inhibit the failures that it caused.
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: ['severity="info"']
      receiver: nobody
    # What is not about a run is about a machine, the fleet or stepwatch itself.
    - matchers: ['run=""']
      receiver: operators
      group_by: [alertname, host]

inhibit_rules:
  # A GPU's fault stands for the alerts of runs that name that GPU. Both sides must have a `uuid`, because `equal`
  # takes two missing labels for equal.
  - source_matchers: ['alertname="StepwatchGpuHardwareFault"', 'severity="critical"', 'run=""', 'uuid!=""']
    target_matchers: ['run!=""', 'uuid!=""']
    equal: [uuid]
  # And for every other alert of the runs on it. Only Prometheus raises this source.
  - source_matchers: ['alertname="StepwatchRunOnFaultyGpu"']
    target_matchers: ['alertname=~"Stepwatch.+"', 'alertname!="StepwatchRunOnFaultyGpu"']
    equal: [site, run]
  # One trouble, seen twice: a loader that slows down, or one rank's, also makes the run wait for data.
  - source_matchers: ['alertname="StepwatchSlowdown"', 'cause="data"', 'severity!="info"']
    target_matchers: ['alertname="StepwatchDataBound"']
    equal: [site, run]
  - source_matchers: ['alertname="StepwatchStraggler"', 'severity!="info"']
    target_matchers: ['alertname="StepwatchDataBound"']
    equal: [site, run]
  # The rank that reports waits for the straggler, and so its steps are slower.
  - source_matchers: ['alertname="StepwatchStraggler"', 'severity!="info"']
    target_matchers: ['alertname="StepwatchSlowdown"', 'cause=~"data|compute|unknown"']
    equal: [site, run]
  # A run's slowdown names the throttled GPU that causes it.
  - source_matchers: ['alertname="StepwatchSlowdown"', 'cause="gpu_throttled"', 'severity!="info"', 'uuid!=""']
    target_matchers: ['alertname="StepwatchGpuThrottled"']
    equal: [uuid]
  # A divergence that ends in NaN is one trouble.
  - source_matchers: ['alertname="StepwatchLossNonfinite"', 'severity="critical"']
    target_matchers: ['alertname="StepwatchLossDiverged"']
    equal: [site, run]
  # A hang replaces the silence that it began as.
  - source_matchers: ['alertname="StepwatchStall"', 'severity="critical"']
    target_matchers: ['alertname="StepwatchStall"', 'severity="warning"']
    equal: [site, run]

receivers:
  - name: nobody
  - name: researchers
    webhook_configs:
      - url: http://127.0.0.1:5001/researchers
  - name: operators
    webhook_configs:
      - url: http://127.0.0.1:5001/operators
