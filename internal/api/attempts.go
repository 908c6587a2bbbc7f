package api

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"gpusweep/internal/fleet"
	"gpusweep/internal/job"
	"gpusweep/internal/plan"
)

// NextOffsetHeader says where to resume reading a growing file.
const NextOffsetHeader = "Next-Offset"

// An AttemptDetail is an attempt with what it ran and what it wrote.
type AttemptDetail struct {
	job.Attempt
	Plan  *plan.Printed    `json:"plan,omitempty" doc:"What the node was told to run, once it has claimed the attempt"`
	Files []job.StoredFile `json:"files" doc:"Its stored logs and artifacts"`
	// The attempt itself describes its latest load.
	EarlierLoads []job.Attempt `json:"earlier_loads,omitempty" doc:"On a shared server, the attempt as each earlier job's load ended"`
}

// Attempts lists the latest attempts that passed or failed.
func (c *Client) Attempts(ctx context.Context, f fleet.CrashFilter) ([]job.Attempt, error) {
	return listAll[job.Attempt](ctx, c, "/attempts", crashQuery(f))
}

// Attempt returns an attempt with its plan and files.
func (c *Client) Attempt(ctx context.Context, id job.AttemptID) (*AttemptDetail, error) {
	return get[AttemptDetail](ctx, c, "/attempts/"+url.PathEscape(string(id)))
}

// CopyFile writes an attempt's file from an offset, and returns the next offset.
func (c *Client) CopyFile(
	ctx context.Context, w io.Writer, id job.AttemptID, name string, offset int64,
) (int64, error) {
	resp, err := c.do(ctx, http.MethodGet,
		fmt.Sprintf(Prefix+"/attempts/%s/files/%s?offset=%d", id, url.PathEscape(name), offset), nil)
	if err != nil {
		return offset, err
	}
	defer resp.Body.Close()
	if n, err := io.Copy(w, resp.Body); err != nil {
		return offset + n, err
	}
	return strconv.ParseInt(resp.Header.Get(NextOffsetHeader), 10, 64)
}
