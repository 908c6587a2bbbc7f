package failure_test

import (
	"testing"

	"gpusweep/internal/failure"
)

// The lines of each group are one failure, and no two groups are.
func TestFingerprints(t *testing.T) {
	groups := [][]string{
		{
			"(Worker_TP3 pid=644) ERROR 02-11 08:46:03 [executor.py:702] RuntimeError: no buffer of 3.50 GiB on cuda:3",
			"[rank11]: RuntimeError: no buffer of 512 MiB on cuda:0",
			"\x1b[1;36m(EngineCore pid=9)\x1b[0;0m RuntimeError: no buffer of 12 GiB on cuda:7",
			"3: [2026-02-11 08:46:03 TP2] RuntimeError: no buffer of 1 GiB on cuda:2",
		},
		{"RuntimeError: no stream of 3.50 GiB on cuda:3"},
		{
			"OSError: cannot open /scratch/alice/cache/kernel.so at 0x7f10aa21c3d0 from rack4-n07",
			"OSError: cannot open ./build/other.so at 0xdeadbeef from 10.8.0.21:15410",
		},
		{
			"lost request abcdefab-abcd-4bcd-abcd-abcdefabcdef",
			"lost request 0a1b2c3d-1111-4222-8333-9f8e7d6c5b4a",
		},
		{
			"[717414.728789] NVRM: Xid (PCI:0000:5d:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus.",
			"Dec 01 10:00:00 alpha kernel: NVRM: Xid (PCI:0000:1b:00): 79, pid=40112, name=python3, GPU has fallen off the bus.",
		},
		{"[717414.728789] NVRM: Xid (PCI:0000:5d:00): 62, 0000a2f4 00000000"},
		{"srun: error: alpha: task 0: Killed", "srun: error: beta: tasks 0-3: Killed"},
	}
	groupOf := map[string]int{}
	for i, lines := range groups {
		first := failure.Fingerprint(lines[0])
		if other, taken := groupOf[first]; taken {
			t.Errorf("%q has the fingerprint of %q", lines[0], groups[other][0])
		}
		groupOf[first] = i
		for _, line := range lines[1:] {
			if failure.Fingerprint(line) != first {
				t.Errorf("%q and %q have different fingerprints", line, lines[0])
			}
		}
	}
}
