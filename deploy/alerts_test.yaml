# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'gpusweep_node_state{pool="p", node="bad", state="quarantined"}', values: 1x20}
      - {series: 'gpusweep_node_state{pool="p", node="parked", state="cordoned"}', values: 1x20}
      - {series: 'gpusweep_node_online{pool="p", node="bad"}', values: 1x20}
      - {series: 'gpusweep_node_online{pool="p", node="parked"}', values: 0x20}
      - {series: 'gpusweep_node_online{pool="p", node="gone"}', values: 0x20}
      - {series: 'gpusweep_pool_paused{pool="p"}', values: 1x20}
      - {series: 'gpusweep_pool_paused{pool="q"}', values: 0x20}
      - {series: 'gpusweep_queue_wait_seconds{runner="stuck"}', values: 1800+60x20}
      - {series: 'gpusweep_queue_wait_seconds{runner="busy"}', values: 1800+60x20}
      - {series: 'gpusweep_jobs{runner="stuck", state="running"}', values: 0x20}
      - {series: 'gpusweep_jobs{runner="busy", state="running"}', values: 4x20}
      - {series: gpusweep_set_aside_total, values: 0x10 1x10}
      - {series: gpusweep_database_up, values: 1x10 0x10}
      - {series: 'gpusweep_failed_passes_total{loop="dispatch"}', values: 0+12x20}
      - {series: 'gpusweep_failed_passes_total{loop="expiry"}', values: 0 3x20}
    promql_expr_test:
      - expr: count by (alertname, node, pool, runner, loop) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="NodeQuarantined", node="bad", pool="p"}', value: 1}
      - expr: count by (alertname, node, pool, runner, loop) (ALERTS{alertstate="firing"})
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="NodeQuarantined", node="bad", pool="p"}', value: 1}
          - {labels: '{alertname="NodeOffline", node="gone", pool="p"}', value: 1}
          - {labels: '{alertname="PoolOutage", pool="p"}', value: 1}
          - {labels: '{alertname="QueueStuck", runner="stuck"}', value: 1}
          - {labels: '{alertname="MessageSetAside"}', value: 1}
          - {labels: '{alertname="DatabaseDown"}', value: 1}
          - {labels: '{alertname="LoopFailing", loop="dispatch"}', value: 1}
