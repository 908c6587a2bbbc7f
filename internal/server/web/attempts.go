package web

import (
	"context"
	"net/http"
	"net/url"

	"gpusweep/internal/job"
	"gpusweep/internal/store"
)

type attemptsView struct {
	Query    store.AttemptQuery
	Tabs     []tab
	Attempts []job.Attempt
	Pager    pager
}

// attemptsLink leads to the attempts that a query selects: those in one state or, with "", all.
func attemptsLink(query url.Values, state job.AttemptState) string {
	query = withParam(query, "state", string(state))
	for _, param := range []string{"by", "from", "nodes_from", "columns_from"} {
		query.Del(param)
	}
	return "/attempts?" + query.Encode()
}

// failuresLink leads to every failure that a query selects, however old.
func failuresLink(query url.Values) string {
	return attemptsLink(withParam(query, "hours", "0"), job.AttemptFailed)
}

func (s *site) attempts(ctx context.Context, r *http.Request) (*attemptsView, error) {
	query := r.URL.Query()
	pages := paging{query: query, param: "from", noun: "Attempts", size: pageRows}
	v := &attemptsView{
		// One more than a page shows whether there is another page, without counting them all.
		Query: store.AttemptQuery{
			CrashFilter: filterOf(query), Arm: query.Get("arm"), Offset: pages.offset(), Limit: pageRows + 1,
		},
	}
	state := job.AttemptState(query.Get("state"))
	if state == job.AttemptFailed || state == job.AttemptSucceeded {
		v.Query.State = state
	}
	v.Tabs = []tab{
		{Name: "Failed", Link: attemptsLink(query, job.AttemptFailed), Current: v.Query.State == job.AttemptFailed},
		{Name: "Succeeded", Link: attemptsLink(query, job.AttemptSucceeded), Current: v.Query.State == job.AttemptSucceeded},
		{Name: "All", Link: attemptsLink(query, ""), Current: v.Query.State == ""},
	}
	found, err := s.store.CountedAttempts(ctx, v.Query)
	if err != nil {
		return nil, err
	}
	v.Attempts = found[:min(len(found), pageRows)]
	v.Pager = pages.between(v.Query.Offset, v.Query.Offset+len(v.Attempts), len(found) > pageRows)
	return v, nil
}
