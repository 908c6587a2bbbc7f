groups:
  - name: gpusweep
    rules:
      - alert: NodeQuarantined
        expr: max by (pool, node) (gpusweep_node_state{state="quarantined"}) == 1
        annotations:
          summary: "{{ $labels.node }} is quarantined; orchestrator nodes {{ $labels.node }} says why."
      - alert: NodeOffline
        expr: max by (pool, node) (gpusweep_node_online) == 0 unless on (node) gpusweep_node_state{state="cordoned"} == 1
        for: 10m # longer than a reboot
        annotations:
          summary: "{{ $labels.node }} is silent; cordon it if that is meant."
      - alert: PoolOutage
        expr: max by (pool) (gpusweep_pool_paused) == 1
        for: 15m # longer than the job that tests the pool
        annotations:
          summary: "{{ $labels.pool }} is paused, because many nodes failed together."
      - alert: QueueStuck
        # A long wait is normal while jobs are running.
        expr: max by (runner) (gpusweep_queue_wait_seconds) > 1800 unless on (runner) gpusweep_jobs{state="running"} > 0
        for: 5m
        annotations:
          summary: "Jobs wait for {{ $labels.runner }}, and none is running; orchestrator jobs --state queued says why."
      - alert: MessageSetAside
        expr: increase(gpusweep_set_aside_total[1h]) > 0
        annotations:
          summary: "An agent sent something that could not be acted on; orchestrator set-aside lists it."
      - alert: DatabaseDown
        expr: min(gpusweep_database_up) == 0
        for: 2m # longer than a restart
        annotations:
          summary: "Postgres does not answer or takes no writes; /readyz says which. Nodes keep their results meanwhile."
      - alert: LoopFailing
        expr: sum by (loop) (increase(gpusweep_failed_passes_total[5m])) > 0
        for: 10m
        annotations:
          summary: "The {{ $labels.loop }} loop keeps failing; the orchestrator's log says why."
