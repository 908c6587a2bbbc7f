// Package gpu asks the vendors' tools and the kernel about a host's GPUs.
package gpu

import (
	"context"
	"os/exec"
	"time"
)

// toolTimeout allows for nvidia-smi waking eight idle GPUs. A tool that takes
// longer is usually stuck on a broken one.
const toolTimeout = 30 * time.Second

// A Device is one GPU now. A figure that its tool does not give is 0.
type Device struct {
	Index                  int
	Name, Driver, Firmware string
	UsedMiB, TotalMiB      float64
	Watts, Celsius         float64
	Uncorrectable          int // ECC errors since the driver was loaded
}

// Devices lists the GPUs. A host with no vendor's tool has none.
func Devices(ctx context.Context) ([]Device, error) {
	switch {
	case installed("nvidia-smi"):
		return nvidiaDevices(ctx)
	case installed("amd-smi"):
		return amdDevices(ctx)
	}
	return nil, nil
}

// Sample is Devices with only the figures that change, which takes AMD's tool half as long.
func Sample(ctx context.Context) ([]Device, error) {
	if installed("nvidia-smi") || !installed("amd-smi") {
		return Devices(ctx)
	}
	metric, err := amdMetric(ctx)
	if err != nil {
		return nil, err
	}
	return parseAMD(metric, metric)
}

func installed(tool string) bool {
	_, err := exec.LookPath(tool)
	return err == nil
}
