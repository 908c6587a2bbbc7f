package api

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"gpusweep/internal/access"
	"gpusweep/internal/node"
)

// An Offer is what a Slurm launcher could start.
type Offer struct {
	Labels    []string `query:"label" required:"true" minItems:"1" doc:"Those of its pilots"`
	Pilots    int      `query:"pilots" required:"true" minimum:"1" maximum:"1000" doc:"How many at most"`
	Minutes   int      `query:"minutes" required:"true" doc:"How long a load each has time for"`
	GangHosts int      `query:"gang_hosts" minimum:"0" maximum:"1000" doc:"How many hosts at most, in all its allocations for gangs"`
}

// Wanted is the pilots that a pool has work for, besides those that are running.
type Wanted struct {
	Pilots  int      `json:"pilots" doc:"On any hosts but the excluded"`
	Exclude []string `json:"exclude" doc:"Hosts that may run none of the work that those are for"`
	Hosts   []string `json:"hosts" doc:"Hosts that are wanted by name, for a probe or a pinned job"`
	Present []string `json:"present" doc:"Hosts whose pilots are taking work, and so are allowed for"`
	TooLong int      `json:"too_long" doc:"Queued jobs that no pilot would have time for"`
	// Gangs leaves out the gangs that an allocation is present for, even if only some of its pilots have arrived.
	Gangs []node.Allocation `json:"gangs,omitempty" doc:"One allocation for each waiting gang, in the queue's order"`
}

// A PilotHost is where Slurm has started a pilot.
type PilotHost struct {
	Host string `json:"host" doc:"The name of the host that Slurm has started the pilot on"`
}

// WantedPilots says which of the offered pilots there is work for.
func (c *Client) WantedPilots(ctx context.Context, offer Offer) (*Wanted, error) {
	query := url.Values{
		"label":   {strings.Join(offer.Labels, ",")},
		"pilots":  {strconv.Itoa(offer.Pilots)},
		"minutes": {strconv.Itoa(offer.Minutes)},
	}
	setUnlessZero(query, "gang_hosts", offer.GangHosts)
	return get[Wanted](ctx, c, "/pilots/wanted?"+query.Encode())
}

func pilotPath(pool, slurmJob string) string {
	return "/pools/" + url.PathEscape(pool) + "/pilots/" + url.PathEscape(slurmJob)
}

// AdmitPilot makes the credential of a pilot that Slurm has started on a host.
func (c *Client) AdmitPilot(ctx context.Context, pool, slurmJob, host string) (*access.Issued, error) {
	return send[access.Issued](ctx, c, http.MethodPut, pilotPath(pool, slurmJob), PilotHost{Host: host})
}

// DismissPilot revokes a pilot's credential.
func (c *Client) DismissPilot(ctx context.Context, pool, slurmJob string) error {
	_, err := send[struct{}](ctx, c, http.MethodDelete, pilotPath(pool, slurmJob), noBody)
	return err
}
