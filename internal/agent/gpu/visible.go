package gpu

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// Visible returns the GPUs that a job with some environment may use.
func (r Report) Visible(environment []string) []Device {
	cuda := lookUp(environment, "CUDA_VISIBLE_DEVICES")
	if r.Tool != AMDSMI {
		return choose(r.Devices, cuda)
	}
	// HIP numbers the GPUs that the runtime below it has left visible.
	devices := choose(r.Devices, lookUp(environment, "ROCR_VISIBLE_DEVICES"))
	return choose(devices, cmp.Or(lookUp(environment, "HIP_VISIBLE_DEVICES"), cuda))
}

// lookUp returns the last value that an environment gives a variable.
func lookUp(environment []string, name string) string {
	for _, entry := range slices.Backward(environment) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// choose returns the devices that a list names by position or UUID. For a list that
// is empty or not understood it returns them all, so that none goes unchecked.
func choose(devices []Device, list string) (chosen []Device) {
	for item := range strings.SplitSeq(list, ",") {
		item = strings.TrimSpace(item)
		position, err := strconv.Atoi(item)
		if err != nil {
			position = slices.IndexFunc(devices, func(d Device) bool {
				return item != "" && strings.HasPrefix(d.UUID, item)
			})
		}
		if position < 0 || position >= len(devices) {
			return devices
		}
		chosen = append(chosen, devices[position])
	}
	return chosen
}
