package vllm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
)

// connect applies --kv-transfer-config.
func (c *config) connect(text string) error {
	if text == "" {
		return nil
	}
	const class = "KVTransferConfig"
	t, err := decodeStrictly[struct {
		Connector string          `json:"kv_connector"`
		Module    string          `json:"kv_connector_module_path"`
		Role      string          `json:"kv_role"`
		OnFailure string          `json:"kv_load_failure_policy"`
		Extra     json.RawMessage `json:"kv_connector_extra_config"`
	}](class, text)
	if err != nil {
		return err
	}
	var extra struct {
		Bytes   float64 `json:"cpu_bytes_to_use"`
		PerRank float64 `json:"cpu_bytes_to_use_per_rank"`
		Port    int     `json:"lmcache.mp.port"`
		URLs    string  `json:"lmcache.mp.server_urls"`
	}
	if t.Extra != nil {
		if err := json.Unmarshal(t.Extra, &extra); err != nil {
			return invalid(class, "%v", err)
		}
	}
	if !slices.Contains([]string{"kv_both", "kv_producer", "kv_consumer"}, t.Role) {
		return invalid(class, "Please specify kv_role when kv_connector is set")
	}
	switch t.Connector {
	case "SimpleCPUOffloadConnector", "OffloadingConnector":
		c.offloadBytes = cmp.Or(extra.PerRank*float64(c.tp*c.pp), extra.Bytes, 8<<30) * float64(c.dp)
	case "LMCacheMPConnector":
		urls := cmp.Or(extra.URLs, fmt.Sprintf("127.0.0.1:%d", cmp.Or(extra.Port, 5555)))
		c.lmcache = strings.Split(strings.ReplaceAll(urls, "tcp://", ""), ",")
	case "MooncakeStoreConnector":
		return c.readMooncake()
	default:
		return invalid(class, "Unsupported connector type: %s", t.Connector)
	}
	return nil
}

func (c *config) readMooncake() error {
	var store struct {
		Segment string `json:"global_segment_size"`
	}
	const problem = "ValueError: MOONCAKE_CONFIG_PATH must name a file with a global_segment_size: %w"
	text, err := os.ReadFile(os.Getenv("MOONCAKE_CONFIG_PATH"))
	if err != nil {
		return fmt.Errorf(problem, err)
	}
	if err := json.Unmarshal(text, &store); err != nil {
		return fmt.Errorf(problem, err)
	}
	var gigabytes float64
	if _, err := fmt.Sscanf(store.Segment, "%fGB", &gigabytes); err != nil {
		return fmt.Errorf(problem, err)
	}
	c.offloadBytes = gigabytes * float64(c.tp*c.dp) * (1 << 30)
	return nil
}
