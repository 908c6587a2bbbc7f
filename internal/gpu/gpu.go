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
	Index             int
	Name, Driver      string
	UsedMiB, TotalMiB float64
	Watts, Celsius    float64
	Uncorrectable     int // ECC errors since the driver was loaded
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

func installed(tool string) bool {
	_, err := exec.LookPath(tool)
	return err == nil
}
