package gpu

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// healthFields are asked for in the hope that the driver has them. Those of the latest
// drivers come last, so that an earlier driver answers the first half at once.
var healthFields = []string{
	"uuid", "compute_mode", "mig.mode.current", "retired_pages.pending", "fabric.state", "fabric.status",
	"clocks_event_reasons.hw_thermal_slowdown", "clocks_event_reasons.hw_power_brake_slowdown",
	"remapped_rows.pending", "remapped_rows.failure", "ecc.errors.uncorrected.aggregate.sram.thresholdExceeded",
	"fabric.clusterUuid", "fabric.cliqueId", "gpu_recovery_action", "fabric.health.bandwidth", "fabric.health.summary",
}

// olderFields are asked for in place of a field that the driver lacks.
var olderFields = map[string][]string{
	"gpu_recovery_action": {
		"reset_status.reset_required", "reset_status.drain_and_reset_recommended",
	},
	"clocks_event_reasons.hw_thermal_slowdown":     {"clocks_throttle_reasons.hw_thermal_slowdown"},
	"clocks_event_reasons.hw_power_brake_slowdown": {"clocks_throttle_reasons.hw_power_brake_slowdown"},
}

const (
	fixFabricManager = "start nvidia-fabricmanager, at the driver's version, and read its log; until then, CUDA " +
		"fails with error 802"
	fixNVLink     = "read Fabric Manager's log and nvidia-smi nvlink --status, then reset the GPUs or reboot"
	fixPowerBrake = "check the host's power supplies"
)

// flags are the fields that say yes to something wrong. What needs a new GPU comes before what needs a reset.
var flags = []struct {
	field        string
	topic        Topic
	problem, fix string
}{
	{"remapped_rows.failure", TopicECC, "has failed to remap a bad row of its memory", fixReplace},
	{"ecc.errors.uncorrected.aggregate.sram.thresholdExceeded", TopicECC, "is past the vendor's limit of SRAM errors",
		fixReplace},
	{"remapped_rows.pending", TopicECC, "has bad rows of memory that await remapping", fixReset},
	{"retired_pages.pending", TopicECC, "has bad pages of memory that await retirement", fixReset},
	{"reset_status.reset_required", TopicHealth, "requires a reset", fixReset},
	{"reset_status.drain_and_reset_recommended", TopicHealth, "should be drained and reset", fixReset},
	{"clocks_event_reasons.hw_power_brake_slowdown", TopicHealth, "is slowed by the power brake", fixPowerBrake},
	{"clocks_throttle_reasons.hw_power_brake_slowdown", TopicHealth, "is slowed by the power brake", fixPowerBrake},
	{"clocks_event_reasons.hw_thermal_slowdown", TopicTemperature, "is slowed by heat while idle", fixCooling},
	{"clocks_throttle_reasons.hw_thermal_slowdown", TopicTemperature, "is slowed by heat while idle", fixCooling},
}

var (
	// In place of a value, the tool prints the error that it got, mostly in brackets.
	// unavailable matches those that only say that this GPU, or this user, has no such value.
	unavailable = regexp.MustCompile(
		`(?i)^\[?(|n/a|not supported|not available|.*not found|no data|insufficient permissions|.*deprecated)\]?$`)
	lost       = regexp.MustCompile(`(?i)gpu is lost|off the bus`)
	needsReset = regexp.MustCompile(`(?i)requires (reset|restart)`)
)

// value returns a field in lower case, or "" if the tool gave no value for it.
func (r row) value(field string) string {
	if text := r[field]; !unavailable.MatchString(text) && !isErrorText(text) {
		return strings.ToLower(text)
	}
	return ""
}

func isErrorText(text string) bool {
	looksLikeOne := strings.HasPrefix(text, "[") || text == "ERR!" || strings.EqualFold(text, "Unknown Error")
	return looksLikeOne && !unavailable.MatchString(text) || lost.MatchString(text) || needsReset.MatchString(text)
}

// checkForErrorText reports the first of some fields in which the tool printed an error.
func (d *Device) checkForErrorText(r row, fields []string) {
	for _, field := range fields {
		const problem = "gives %s as its %s"
		switch text := r[field]; {
		case lost.MatchString(text):
			d.fail(TopicHealth, fixLost, problem, text, field)
			return
		case needsReset.MatchString(text):
			d.fail(TopicHealth, fixReset, problem, text, field)
			return
		case !isErrorText(text):
		case field == "power.draw" || !slices.Contains(basicFields, field):
			// Sound GPUs of some models fail to give these.
			d.warn(TopicHealth, "", problem, text, field)
		default:
			d.fail(TopicHealth, fixDriver, problem, text, field)
			return
		}
	}
}

// readHealth adds what the health fields say.
func (d *Device) readHealth(r row) {
	d.UUID = r["uuid"]
	d.Domain = r.nvlinkDomain()
	// These explain more than an error in a basic field does, so they go before any such finding.
	basic := d.Findings
	d.Findings = nil
	d.checkRecoveryAction(r)
	for _, flag := range flags {
		if slices.Contains([]string{"yes", "active", "1"}, r.value(flag.field)) {
			d.fail(flag.topic, flag.fix, "%s", flag.problem)
		}
	}
	d.Findings = append(d.Findings, basic...)
	d.checkForErrorText(r, slices.Sorted(maps.Keys(r)))
	d.checkFabric(r)
	d.checkModes(r)
}

// nvlinkDomain names the rack and the partition of it that a GPU is in. Where NVLink stays within the host,
// the rack's id is zero.
func (r row) nvlinkDomain() string {
	cluster := r.value("fabric.clusterUuid")
	if strings.Trim(cluster, "0-") == "" {
		return ""
	}
	return cluster + "." + r.value("fabric.cliqueId")
}

func (d *Device) checkRecoveryAction(r row) {
	action := r.value("gpu_recovery_action")
	fix := fixReset
	switch {
	case action == "" || action == "none":
		return
	case strings.Contains(action, "reboot"):
		fix = "reboot the host; resetting the GPU is not enough"
	case strings.Contains(action, "p2p"):
		fix = "stop whatever uses the GPUs, then check again: the driver will name the next action"
	}
	d.fail(TopicHealth, fix, "has a fault whose recovery action is %q", r["gpu_recovery_action"])
}

func (d *Device) checkFabric(r row) {
	state, status := r.value("fabric.state"), r.value("fabric.status")
	switch {
	case state != "" && state != "completed":
		d.fail(TopicFabric, fixFabricManager, "has not joined the NVLink fabric: its state is %q", r["fabric.state"])
	case state == "completed" && !unavailable.MatchString(r["fabric.status"]) && !strings.Contains(status, "success"):
		d.fail(TopicFabric, fixNVLink, "has failed to join the NVLink fabric: %s", r["fabric.status"])
	case slices.Contains([]string{"unhealthy", "limited capacity"}, r.value("fabric.health.summary")):
		d.fail(TopicFabric, fixNVLink, "gives the health of its NVLink fabric as %q", r["fabric.health.summary"])
	case r.value("fabric.health.bandwidth") == "degraded":
		d.fail(TopicFabric, fixNVLink, "has degraded NVLink bandwidth")
	}
}

func (d *Device) checkModes(r row) {
	d.Partitioning = Whole
	if r.value("mig.mode.current") == "enabled" {
		d.Partitioning = "MIG"
		d.fail(TopicMode, "turn MIG off with nvidia-smi -mig 0, and reset the GPU", "is partitioned by MIG")
	}
	const fix = "allow any number of processes with nvidia-smi --compute-mode=DEFAULT"
	switch mode := r.value("compute_mode"); {
	case mode == "prohibited":
		d.fail(TopicMode, fix, "is in a compute mode that allows no process")
	case strings.HasPrefix(mode, "exclusive"):
		d.warn(TopicMode, fix, "is in a compute mode that allows only one process")
	}
}
