package main

import (
	"fmt"
	"io"
	"strings"

	"gpusweep/internal/cli"
	"gpusweep/internal/inferencex"
	"gpusweep/internal/recipes/gang"
)

// gangs renders multi-node rows for example hosts, and prints what lint finds in them.
func (r *requestFlags) gangs(rows []inferencex.Row) ([]*gang.Description, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	library, err := loadLibrary(r.Recipes)
	if err != nil {
		return nil, err
	}
	var gangs []*gang.Description
	for i := range rows {
		descriptions, findings, err := r.DescribeGangs(library, &rows[i])
		switch {
		case err != nil && r.SkipUnsupported:
			r.cmd.PrintErrln("skipped:", err)
		case err != nil:
			return nil, err
		}
		printWarnings(r.cmd, findings)
		gangs = append(gangs, descriptions...)
	}
	return gangs, nil
}

// printGang prints the commands of each host of a gang.
func printGang(w io.Writer, g *gang.Description) {
	concs := strings.Trim(fmt.Sprint(g.Concs), "[]")
	fmt.Fprintln(w, cli.Plain(fmt.Sprintf("# %s, %s, conc %s: recipe %s", g.Point.Model, g.Point.Shape(), concs, g.Recipe)))
	for i, member := range g.Members {
		var roles []string
		for _, role := range member.Needs.Gang.Members[i].Roles {
			roles = append(roles, string(role))
		}
		if head := member.Member.Head; head != nil {
			roles = append(roles, "client")
		}
		host := g.Hosts[i]
		fmt.Fprintf(w, "\n## %s (%s): %s\n%s", host.Name, host.Address, strings.Join(roles, ", "), member.Script())
	}
	fmt.Fprintln(w)
}
