package job

import (
	"database/sql/driver"
	"fmt"
)

// A gang is one try of a multi-node job: an attempt on each of several nodes, which start and stop
// together. Each of those attempts is a member. Members report their steps through their journals,
// and hear the gang's phase in the replies to their heartbeats:
//
//	phase      each member then                                     and reports
//	preparing  fetches image and weights, and listens for its peers  MemberPrepared
//	checking   tries to reach every peer                             MemberChecked
//	released   starts its processes                                  MemberLaunched, then MemberReady
//	stopping   is told to stop, as a cancelled attempt is            its end
//
// The phase moves on once every member has reported, and to stopping as soon as any member ends.

// A GangID identifies a gang and is written "g7".
type GangID int64

func (id GangID) String() string { return fmt.Sprintf("g%d", int64(id)) }

// MarshalText implements encoding.TextMarshaler.
func (id GangID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *GangID) UnmarshalText(text []byte) error { return parseID(id, string(text), "gang") }

// Value implements driver.Valuer.
func (id GangID) Value() (driver.Value, error) { return int64(id), nil }

// A GangPhase is where a gang stands. It never goes back.
type GangPhase string

// The phases of a gang, in order.
const (
	// GangPreparing waits for every member to claim its attempt and prepare.
	GangPreparing GangPhase = "preparing"
	// GangChecking waits for every member to try to reach the others.
	GangChecking GangPhase = "checking"
	// GangReleased has let its members start their processes.
	GangReleased GangPhase = "released"
	// GangStopping has told its members to stop, and waits for their ends.
	GangStopping GangPhase = "stopping"
	// GangEnded has been judged. Every member has ended or is lost.
	GangEnded GangPhase = "ended"
)

// A Membership is an attempt's place in a gang.
type Membership struct {
	Gang  GangID `json:"gang" doc:"The gang that the attempt is a member of"`
	Index int    `json:"index" doc:"The member's place among the gang's hosts, from 0"`
	Size  int    `json:"size" doc:"How many hosts the gang has"`
	Role  Role   `json:"role" doc:"The first of the member's roles"`
}

// A MemberStep is how far a member has got. It is empty until the member is prepared.
type MemberStep string

// The steps of a member, in order.
const (
	// MemberPrepared has all that it needs to start, and answers its peers' checks.
	MemberPrepared MemberStep = "prepared"
	// MemberChecked has tried to reach every peer.
	MemberChecked MemberStep = "checked"
	// MemberLaunched has seen the release, and started the processes that wait for nothing.
	MemberLaunched MemberStep = "launched"
	// MemberReady has started all its processes, and each has passed its own readiness checks.
	MemberReady MemberStep = "ready"
)

// A MemberStatus is a member's latest word. Each replaces the one before, whole.
type MemberStatus struct {
	Step MemberStep `json:"step,omitempty" enum:"prepared,checked,launched,ready" doc:"The latest step that the member has completed"`
	// Unreachable goes with MemberChecked. A member that cannot reach some peers reports them and
	// goes on waiting. Only all the reports together show which host is at fault.
	Unreachable []int           `json:"unreachable,omitempty" doc:"The members that this one could not reach"`
	Processes   []ProcessStatus `json:"processes,omitempty" doc:"As they last were before the gang was stopped"`
}

// A ProcessState is where one process of a member stands.
type ProcessState string

// The states of a process.
const (
	// ProcessWaiting has not been started, because a check that comes first has yet to pass.
	ProcessWaiting ProcessState = "waiting"
	// ProcessStarting is running, and has yet to pass its readiness checks.
	ProcessStarting ProcessState = "starting"
	// ProcessReady is running, and has passed its readiness checks or has none.
	ProcessReady ProcessState = "ready"
	// ProcessExited ended by itself, before the gang was stopped.
	ProcessExited ProcessState = "exited"
)

// LoadProcess is the name under which the head lists its own client among its processes.
const LoadProcess = "load"

// A ProcessStatus describes one process of a member. Its log is the attempt's file NAME.log.
type ProcessStatus struct {
	Name       string       `json:"name" doc:"The process's name; its log is the attempt's file NAME.log"`
	State      ProcessState `json:"state" enum:"waiting,starting,ready,exited" doc:"How far the process has come"`
	WaitingFor *ProcessRef  `json:"waiting_for,omitempty" doc:"Who must answer the check that holds the process back"`
}

// A ProcessRef names a process of a gang.
type ProcessRef struct {
	Member  int    `json:"member" doc:"The member's place in the gang, from 0"`
	Process string `json:"process" doc:"The name of the process"`
}
