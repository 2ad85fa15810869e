# What trouble costs in GPU time, where the runs' time goes, and CUDA faults by driver version.
groups:
  - name: stepwatch-cost
    interval: 1m  # the last rule counts on one sample a minute
    rules:
      - record: run:stepwatch_gpus:count
        expr: count without (uuid) (stepwatch_run_gpu_info)

      # The share of a run's time that is being lost. The reasons never overlap, so they can be added up: a stall takes
      # everything, and a slowdown that the input causes is counted as data wait where the run prints that.
      - record: run:stepwatch_time_lost:ratio
        expr: run:stepwatch_gpus:count > bool 0 and on (job, instance, run) stepwatch_finding{kind="stall"}
        labels:
          reason: stall

      - record: run:stepwatch_time_lost:ratio
        expr: |
          clamp_min(1 - stepwatch_run_baseline_step_duration_seconds / stepwatch_run_step_duration_seconds, 0)
          and on (job, instance, run) (
            stepwatch_finding{kind="slowdown", cause!="data"}
            or (stepwatch_finding{kind="slowdown"} unless on (job, instance, run) stepwatch_run_data_wait_seconds)
          )
          unless on (job, instance, run) stepwatch_finding{kind="stall"}
        labels:
          reason: slowdown

      - record: run:stepwatch_time_lost:ratio
        expr: |
          clamp_max(stepwatch_run_data_wait_seconds / stepwatch_run_step_duration_seconds, 1)
          and on (job, instance, run) stepwatch_run_state{state="running"} == 1
          unless on (job, instance, run) stepwatch_finding{kind="stall"}
        labels:
          reason: data_wait

      # GPU-hours lost per hour.
      - record: run:stepwatch_gpus_lost:sum
        expr: run:stepwatch_time_lost:ratio * ignoring (reason) group_left () run:stepwatch_gpus:count

      - record: run:stepwatch_gpu_hours_lost:sum1d
        expr: sum_over_time(run:stepwatch_gpus_lost:sum[1d]) / 60

  - name: stepwatch-time
    interval: 1m  # these rules count on one sample a minute
    rules:
      # After a restart of the daemon the counter goes on from its saved value, which may be a few seconds lower.
      # increase() would take that for a reset, and count the whole run again.
      - record: run:stepwatch_time_seconds:increase1m
        expr: clamp_min(stepwatch_run_time_seconds_total - stepwatch_run_time_seconds_total offset 1m, 0)

      - record: run:stepwatch_goodput:ratio1h
        expr: |
          sum without (use) (sum_over_time(run:stepwatch_time_seconds:increase1m{use="training"}[1h]))
          / (sum without (use) (sum_over_time(run:stepwatch_time_seconds:increase1m[1h])) > 0)

      # The GPUs that NVML shows come first, since each machine of a job then counts only its own. They are looked
      # for over a day, because downtime is known only when the next attempt begins, before that holds any.
      - record: run:stepwatch_gpu_seconds:increase1m
        expr: |
          (run:stepwatch_time_seconds:increase1m > 0)
          * ignoring (use) group_left () (last_over_time(run:stepwatch_gpus:count[1d]) or stepwatch_run_gpus)

      - record: run:stepwatch_gpu_hours:sum1d
        expr: sum_over_time(run:stepwatch_gpu_seconds:increase1m[1d]) / 3600

  - name: stepwatch-drivers
    interval: 1m
    rules:
      # Recorded as it happens, so that a fault stays with the version that it happened on after an upgrade.
      # 1 while the run has a CUDA fault that is not the hardware's. Faults that look like the application's count too:
      # on one machine, a bug in the driver looks just the same.
      - record: run:stepwatch_cuda_fault:bool
        expr: |
          max by (site, run, driver_version) (
            (
              stepwatch_run_gpu_info and on (job, instance, run) stepwatch_finding{kind="cuda_fault", cause!="hardware"}
              or
              0 * stepwatch_run_gpu_info and on (job, instance, run) stepwatch_run_state{state="running"} == 1
            )
            * on (job, instance, uuid) group_left (driver_version) stepwatch_gpu_info{driver_version!=""}
            * on (job, instance) group_left (site) stepwatch_site_info
          )

      - record: driver_version:stepwatch_runs:count1d
        expr: count by (driver_version) (max_over_time(run:stepwatch_cuda_fault:bool[1d]))

      - record: driver_version:stepwatch_faulted_runs:count1d
        expr: sum by (driver_version) (max_over_time(run:stepwatch_cuda_fault:bool[1d]))

      - record: driver_version:stepwatch_faulted_runs:ratio1d
        expr: driver_version:stepwatch_faulted_runs:count1d / driver_version:stepwatch_runs:count1d
