package bus

import (
	"fmt"
	"strconv"
	"time"
)

const (
	// Version is that of the messages. An orchestrator also serves the one before, so that agents can be upgraded later.
	Version = 2
	// versionHeader is absent from a request of version 1.
	versionHeader = "Gpusweep-Version"
	// requestIDHeader is the same on every copy of one request.
	requestIDHeader = "Gpusweep-Request"

	requestTimeout = 10 * time.Second
)

// The last part of a subject says who is to get the message. It is one of these, or an orchestrator's id.
const (
	// toAny is for whichever one orchestrator NATS picks.
	toAny = ""
	// toAll is for every orchestrator. The agents of earlier releases send their slow requests there.
	toAll = "all"
	// toStandby asks which orchestrators could take a copy of a request. It carries only the request's id.
	toStandby = "standby"
)

// A Method is one kind of request from an agent.
type Method[Request, Reply any] struct{ name string }

func (m Method[_, _]) subject(token, to string) string {
	subject := "gpusweep.node." + token + "." + m.name
	if to == toAny {
		return subject
	}
	return subject + "." + to
}

// An envelope is what an orchestrator answers with.
type envelope[Reply any] struct {
	Reply Reply  `json:"reply"`
	Error string `json:"error,omitempty"`
	// From is the id of the orchestrator.
	From string `json:"from,omitempty"`
}

// checkVersion returns an error unless this orchestrator can serve a request with that version header.
func checkVersion(header string) error {
	version := 1
	if header != "" {
		version, _ = strconv.Atoi(header) // what is not a number counts as too old
	}
	switch {
	case version > Version:
		const advice = "upgrade the orchestrators first"
		return fmt.Errorf("the agent's messages are of version %d, and this orchestrator's of %d; %s", version, Version, advice)
	case version < Version-1:
		const advice = "upgrade the agent"
		return fmt.Errorf("the agent's messages are of version %.20q, and this orchestrator's of %d; %s", header, Version, advice)
	}
	return nil
}
