package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gpusweep/internal/access"
	"gpusweep/internal/api"
	"gpusweep/internal/bus"
	"gpusweep/internal/cli"
	"gpusweep/internal/node"
)

func tokensCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "tokens", Short: "List, make or revoke tokens", Example: "  orchestrator tokens", Args: cobra.NoArgs}
	cmd.AddCommand(createTokenCommand(), revokeTokenCommand())
	return remote(cmd, func(ctx context.Context, s session, _ []string) error {
		return show(s, printTokens)(s.Tokens(ctx))
	})
}

func createTokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "create NAME", Short: "Make a token, and print its secret this once", Args: cobra.ExactArgs(1),
		Example: "  orchestrator tokens create ci --role submitter\n  orchestrator tokens create b300-018 --role agent --pool cluster:b300-nv --out b300-018.token\n" +
			"  orchestrator tokens create login-1 --role launcher --scope cluster:b300-nv",
	}
	role := cmd.Flags().String("role", "", "viewer, submitter, operator, launcher or agent")
	scope := cmd.Flags().String("scope", "", "a launcher's pool, or an agent's node (default NAME)")
	pool := cmd.Flags().String("pool", "", "the only pool that an agent with this token may join (default any)")
	out := cmd.Flags().String("out", "", "write the secret to this file, with mode 0600; if the file exists, do nothing")
	cli.Require(cmd, "role")
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		grant := access.Grant{Name: args[0], Role: access.Role(*role), Scope: *scope, Pool: *pool}
		if grant.Role == access.Agent {
			grant.Scope = cmp.Or(grant.Scope, grant.Name)
		}
		if _, err := os.Stat(*out); err == nil {
			cmd.PrintErrln(*out, "exists, so no token is made")
			return nil
		}
		issued, err := s.CreateToken(ctx, grant)
		if err == nil && *out != "" {
			if err = access.WriteSecret(*out, issued.Secret); err != nil {
				_, revokeErr := s.RevokeToken(ctx, grant.Name) // nobody has its secret
				return errors.Join(err, revokeErr)
			}
			return nil
		}
		return show(s, func(w io.Writer, t *access.Issued) error { _, err := fmt.Fprintln(w, t.Secret); return err })(issued, err)
	})
}

func revokeTokenCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "revoke NAME", Short: "End a token at once", Example: "  orchestrator tokens revoke ci", Args: cobra.ExactArgs(1)}
	keepPilots := cmd.Flags().Bool("keep-pilots", false, "revoke a launcher's token without those of the pilots that it has started")
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		revoke := s.RevokeToken
		if *keepPilots {
			revoke = s.RevokeTokenKeepingPilots
		}
		return show(s, func(w io.Writer, t *access.Token) error {
			_, err := fmt.Fprintln(w, "revoked", cli.Plain(t.Name))
			return err
		})(revoke(ctx, args[0]))
	})
}

func printTokens(w io.Writer, tokens []access.Token) error {
	table := cli.NewTable(w, "NAME", "ROLE", "SCOPE", "MADE", "BY", "POOL")
	for _, t := range tokens {
		table.Row(t.Name, t.Role, t.Scope, t.CreatedAt.Local().Format(time.DateTime), t.CreatedBy, t.Pool)
	}
	return table.Flush()
}

func auditCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "audit", Short: "List who asked for which change, the latest first", Example: "  orchestrator audit | head", Args: cobra.NoArgs}
	return remote(cmd, func(ctx context.Context, s session, _ []string) error {
		return show(s, func(w io.Writer, entries []access.AuditEntry) error {
			table := cli.NewTable(w, "TIME", "WHO", "FROM", "ACTION", "PATH", "STATUS", "DETAIL")
			for _, e := range entries {
				table.Row(e.At.Local().Format(time.DateTime), e.Actor, e.Source, e.Action, strings.TrimPrefix(e.Path, api.Prefix), e.Status, e.Detail)
			}
			return table.Flush()
		})(s.Audit(ctx))
	})
}

func natsUsersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "nats-users NODE...", Short: "Print the users of an external NATS, each agent confined to its own subjects", Args: cobra.MinimumNArgs(1),
		Example: "  orchestrator nats-users --credentials-dir nats-credentials b300-001 b300-002 > users.conf",
	}
	dir := cmd.Flags().String("credentials-dir", "", "where each user's password is kept as NAME.token; missing ones are made")
	cli.Require(cmd, "credentials-dir")
	cmd.RunE = func(cmd *cobra.Command, nodes []string) error {
		if err := os.MkdirAll(*dir, 0o700); err != nil {
			return err
		}
		var users strings.Builder
		for i, name := range append([]string{"orchestrator"}, nodes...) {
			if err := node.CheckName(name); err != nil || slices.Index(nodes, name) != i-1 {
				return cli.Usagef("%w", cmp.Or(err, fmt.Errorf("there would be two users named %s", name)))
			}
			password, err := passwordIn(filepath.Join(*dir, name+".token"))
			if err != nil {
				return err
			}
			fmt.Fprintf(&users, "  {user: %q, password: %q", name, password)
			if i > 0 {
				publish, subscribe := bus.Permissions(name)
				fmt.Fprintf(&users, ", permissions: {\n    publish: [\"%s\"],\n    subscribe: [\"%s\"]}", strings.Join(publish, `", "`), strings.Join(subscribe, `", "`))
			}
			users.WriteString("}\n")
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "authorization {users: [\n%s]}\n", &users)
		return err
	}
	return cmd
}

func passwordIn(path string) (string, error) {
	password, err := access.ReadSecret(path)
	if errors.Is(err, fs.ErrNotExist) {
		password = access.NewSecret()
		err = access.WriteSecret(path, password)
	}
	return password, err
}
