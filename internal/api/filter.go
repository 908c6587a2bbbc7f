package api

import (
	"net/url"
	"time"
)

// A PointFilter selects jobs or results by what they run. An empty field matches any.
type PointFilter struct {
	Config    string `query:"config" doc:"Keep only this config key"`
	Model     string `query:"model" doc:"Keep only this model prefix, such as kimik2.5"`
	GPU       string `query:"gpu" doc:"Keep only this type of GPU, such as b300"`
	Framework string `query:"framework" doc:"Keep only this framework, such as vllm"`
	Image     string `query:"image" doc:"Keep only this container image, with its tag"`
}

// A Period bounds the time of a list's items. A zero time is no bound.
type Period struct {
	Since time.Time `query:"since" doc:"Keep only what is from this time on, as in 2026-03-01T00:00:00Z"`
	Until time.Time `query:"until" doc:"Keep only what is from before this time"`
}

// An EventFilter selects events. An empty field matches any.
type EventFilter struct {
	Subject string `query:"subject" doc:"Keep only the events of this node, arm, image or pool"`
	Pool    string `query:"pool" doc:"Keep only the events in this pool"`
	Kind    string `query:"kind" enum:"node,arm,image,pool" doc:"Keep only the events of this kind of subject"`
	State   string `query:"state" doc:"Keep only the changes to this state, such as quarantined"`
	Period
}

// AddTo adds the fields that are set to a query.
func (f PointFilter) AddTo(query url.Values) {
	setUnlessZero(query, "config", f.Config)
	setUnlessZero(query, "model", f.Model)
	setUnlessZero(query, "gpu", f.GPU)
	setUnlessZero(query, "framework", f.Framework)
	setUnlessZero(query, "image", f.Image)
}

// UnknownParametersHeader lists, in a response, the query parameters that were ignored because the route does not have them.
const UnknownParametersHeader = "Gpusweep-Unknown-Parameters"
