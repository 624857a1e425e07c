package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-kv/holdfast/internal/base/ceiling"
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/cli/child"
	"github.com/holdfast-kv/holdfast/internal/cli/operate"
	"github.com/holdfast-kv/holdfast/internal/network/credentials"
	"github.com/holdfast-kv/holdfast/internal/process/daemon"
	"github.com/holdfast-kv/holdfast/internal/process/health"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

const (
	// stopPatience is how long a process has to save its data and exit.
	stopPatience = time.Minute
	// upDatabases gives the proxy's clients as many as a standalone server has.
	upDatabases = 16
)

func newUp(std streams) *cobra.Command {
	var dir string
	shape := layout{Format: layoutFormat}
	command := &cobra.Command{
		Use:   "up",
		Short: "Run a whole cluster, or a single shard, on this machine until Ctrl-C",
		Long: "Run a cluster, three sentinels and a proxy on 127.0.0.1, until Ctrl-C.\n" +
			"With --single-shard it is one master and its replicas instead, for Sentinel clients.\n" +
			"The nodes count up from --port, and the sentinels and the proxy follow them. A process that dies is not restarted.",
		Example: "  holdfast up\n  holdfast up --metrics-port 7100\n  holdfast up --dir data --shards 5 --replicas 2\n  holdfast up --single-shard",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if shape.SingleShard && !command.Flags().Changed("shards") {
				shape.Shards = 1
			}
			ctx, stop := daemon.UntilStopped(command.Context())
			defer stop()
			return runUp(ctx, std, dir, shape)
		},
	}
	command.Flags().StringVar(&dir, "dir", "", "where to keep data and logs (default: a temporary directory, removed at the end)")
	command.Flags().IntVar(&shape.Port, "port", 7000, "the first node's port")
	command.Flags().IntVar(&shape.proxyPort, "proxy-port", 0, "the proxy's port (default: the one after the sentinels', or any other if that is taken)")
	command.Flags().IntVar(&shape.Shards, "shards", 3, "shards of the cluster")
	command.Flags().BoolVar(&shape.SingleShard, "single-shard", false, "run one shard behind the sentinels, with cluster-enabled no")
	command.Flags().IntVar(&shape.Replicas, "replicas", 1, "replicas of each master")
	command.Flags().BoolVar(&shape.Secure, "secure", false, "make certificates, a cluster secret and a password, and require them")
	command.Flags().IntVar(&shape.metricsPort, "metrics-port", 0, "the port of the status page; the other processes' metrics count up from it (default: none)")
	return command
}

// A localCluster is the processes that up has started.
type localCluster struct {
	layout
	dir              string
	secrets          localSecrets
	nodes, sentinels []*localProcess
	proxy            *localProcess
	// exited gets each process that ends.
	exited chan *localProcess
}

type localProcess struct {
	*child.Process
	role, log string
	port      int
	command   []string
}

func (p *localProcess) addr() string { return fmt.Sprint("127.0.0.1:", p.port) }

func (p *localProcess) String() string { return p.role + " " + p.addr() }

func runUp(ctx context.Context, std streams, dir string, shape layout) (err error) {
	if err := shape.check(); err != nil {
		return err
	}
	if dir == "" {
		if dir, err = os.MkdirTemp("", "holdfast-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	} else if err := shape.matches(dir); err != nil {
		return err
	}
	cluster := &localCluster{layout: shape, dir: dir, exited: make(chan *localProcess, shape.members()+1)}
	defer func() { err = errors.Join(err, cluster.stop()) }()
	if err := cluster.start(); err != nil {
		return err
	}
	status, err := cluster.form(ctx)
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		return err
	}
	cluster.greet(std, status)
	for {
		select {
		case p := <-cluster.exited:
			std.printf("%s has ended (%v). To start it again:\n  %s\n", p, p.State(), strings.Join(p.command, " "))
		case <-ctx.Done():
			std.printf("Stopping.\n")
			return nil
		}
	}
}

func (c *localCluster) start() error {
	if err := c.checkPorts(); err != nil {
		return err
	}
	proxyPort, proxyMetricsPort, err := c.proxyPorts()
	if err == nil {
		c.secrets, err = secretsIn(c.dir)
	}
	if err == nil && c.Secure {
		err = c.secrets.create()
	}
	if err != nil {
		return err
	}
	nodeBytes, proxyBytes := c.memoryShares(ceiling.Shared().Bytes)
	// A node that cannot save would otherwise refuse to stop, until it is killed.
	nodeFlags := []string{"--memory-ceiling", fmt.Sprint(nodeBytes), "--shutdown-on-sigterm", "force"}
	if !c.SingleShard {
		nodeFlags = append(nodeFlags, "--cluster-enabled", "yes", "--cluster-databases", fmt.Sprint(upDatabases))
	}
	for i := range c.members() {
		role, list, extra := "node", &c.nodes, nodeFlags
		if i >= c.layout.nodes() {
			role, list, extra = "sentinel", &c.sentinels, nil
		}
		if c.Secure {
			extra = slices.Concat(extra, []string{"--requirepass-file", c.secrets.password})
		}
		p, err := c.launch(role, c.Port+i, c.metricsPortOf(i), extra...)
		if err != nil {
			return err
		}
		*list = append(*list, p)
	}
	c.proxy, err = c.launch("proxy", proxyPort, proxyMetricsPort, "--memory-ceiling", fmt.Sprint(proxyBytes))
	return err
}

func (c *localCluster) launch(role string, port, metricsPort int, flags ...string) (*localProcess, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(c.dir, fmt.Sprint(role, "-", port))
	if role == "proxy" {
		dir = filepath.Join(c.dir, role) // Its port may differ from run to run.
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	p := &localProcess{role: role, port: port, log: filepath.Join(dir, "log")}
	listening := []string{"--port", fmt.Sprint(port)}
	if c.Secure {
		listening = c.secrets.processFlags(port)
	}
	p.command = slices.Concat([]string{self, role, "--bind", "127.0.0.1"}, listening, []string{"--dir", dir, "--sentinels", c.layout.sentinels()}, flags)
	if c.metricsPort != 0 {
		p.command = append(p.command, "--metrics-port", fmt.Sprint(metricsPort))
	}
	if p.Process, err = child.Start(slices.Concat(p.command, []string{"--logfile", p.log}), p.log); err != nil {
		return nil, err
	}
	go func() {
		<-p.Exited()
		c.exited <- p
	}()
	return p, nil
}

// form creates the group unless the directory has one, and waits until it is whole.
func (c *localCluster) form(ctx context.Context) (status message.StatusReply, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	formed := make(chan struct{})
	go func() {
		defer close(formed)
		status, err = c.createAndAwait(ctx)
	}()
	select {
	case <-formed:
		return status, err
	case p := <-c.exited:
		cancel()
		<-formed
		return status, fmt.Errorf("%s did not start\n%s", p, lastLine(p.log))
	}
}

func (c *localCluster) createAndAwait(ctx context.Context) (status message.StatusReply, err error) {
	// The processes read that variable too.
	own := credentials.Set{Secrets: []string{os.Getenv(config.Variable("cluster-secret"))}}
	if c.Secure {
		if own, err = c.secrets.credentials(); err != nil {
			return status, err
		}
	}
	group, err := (&groupFlags{sentinels: c.layout.sentinels(), group: topology.DefaultGroup, timeout: time.Minute}).connectWith(own)
	if err != nil {
		return status, err
	}
	defer group.Close()
	if status, err = group.Await(ctx, operate.Started(len(c.nodes))); err != nil {
		return status, err
	}
	if err := c.save(c.dir); err != nil {
		return status, err
	}
	if len(status.Group.Shards) == 0 {
		plan, err := planShards(status, createOptions{shards: c.Shards, replicas: c.Replicas})
		if err == nil {
			err = group.Create(ctx, plan)
		}
		if err != nil {
			return status, err
		}
	}
	group.WithProxies = true
	// A shard that waits for its operator needs the sentinels running, and its advice shown.
	return group.Await(ctx, func(status message.StatusReply) error {
		if awaitsOperator(status) {
			return nil
		}
		if err := operate.Whole(status); err != nil {
			return err
		}
		if !slices.ContainsFunc(status.Proxies, func(p message.ProxyStatus) bool { return p.Addr == c.proxy.addr() && p.State == message.ProxyReady }) {
			return operate.NotYet("the proxy is not ready\n%s", lastLine(c.proxy.log))
		}
		return nil
	})
}

// awaitsOperator holds once every node has been probed in its present run, and a shard still cannot go on.
func awaitsOperator(status message.StatusReply) bool {
	if status.Group == nil || len(status.Problems) == 0 && status.Group.Dispute == nil {
		return false
	}
	return !slices.ContainsFunc(status.Group.Nodes, func(node topology.Node) bool {
		report := status.Reports[node.ID]
		return !node.Displaced && status.Group.Dispute == nil && (report.Member != node.Member() || report.Loading)
	})
}

func (c *localCluster) greet(std streams, status message.StatusReply) {
	std.printf("Point any Redis client at the proxy: %s\n\n", c.proxy.addr())
	_ = printReport(std, health.OfGroup(status)) // The cluster runs on when nobody reads this.
	state := "is ready"
	if awaitsOperator(status) {
		state = "runs, but needs what is advised above"
	}
	direct := fmt.Sprint("-c -p ", c.Port)
	if !status.Group.Cluster {
		// After a failover, the master of a directory that is used again may be any node.
		direct = fmt.Sprint("-p ", status.Group.Node(status.Group.Shards[0].Master.Node).Port)
	}
	std.printf("\nThe %s %s. Data and logs are in %s.\n", layout{SingleShard: !status.Group.Cluster}.kind(), state, c.dir)
	inspect := "holdfast status --sentinels " + c.layout.sentinels()
	if c.Secure {
		inspect += " " + strings.Join(c.secrets.accessFlags(), " ")
	}
	std.printf("  Connect:  %s    (or valkey-cli)\n", c.redisCLI(fmt.Sprint("-p ", c.proxy.port)))
	std.printf("  Direct:   %s    (past the proxy)\n", c.redisCLI(direct))
	if !status.Group.Cluster {
		std.printf("  Clients:  ask the sentinels %s for the master %s\n", c.layout.sentinels(), status.Group.Name)
	}
	std.printf("  Inspect:  %s\n", inspect)
	if c.metricsPort != 0 && c.Secure {
		std.printf("  Watch:    https://127.0.0.1:%d/    (any user name, and the password in %s)\n", c.metricsPort, c.secrets.password)
	} else if c.metricsPort != 0 {
		std.printf("  Watch:    http://127.0.0.1:%d/\n", c.metricsPort)
	}
	std.printf("  Stop:     Ctrl-C\n")
}

func (c *localCluster) redisCLI(flags string) string {
	if s := c.secrets; c.Secure {
		return fmt.Sprintf("REDISCLI_AUTH=$(cat %s) redis-cli %s --tls --cacert %s --cert %s --key %s", s.password, flags, s.authority, s.cert, s.key)
	}
	return "redis-cli " + flags
}

func (c *localCluster) stop() (err error) {
	if c.proxy != nil {
		err = stopTogether([]*localProcess{c.proxy})
	}
	return errors.Join(err, stopTogether(c.nodes), stopTogether(c.sentinels))
}

// stopTogether names those that ran until now, and did not stop cleanly.
func stopTogether(processes []*localProcess) (err error) {
	var running []*localProcess
	for _, p := range processes {
		select {
		case <-p.Exited():
		default:
			p.Terminate()
			running = append(running, p)
		}
	}
	deadline := time.Now().Add(stopPatience)
	for _, p := range running {
		p.AwaitOrKill(time.Until(deadline))
		// One that has only just started does not handle the signal yet.
		if state := p.State(); !state.Success() && state.Sys().(syscall.WaitStatus).Signal() != syscall.SIGTERM {
			err = errors.Join(err, fmt.Errorf("%s did not stop cleanly (%v)\n%s", p, state, lastLine(p.log)))
		}
	}
	return err
}

func lastLine(path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	text := strings.TrimSpace(string(data))
	return text[strings.LastIndex(text, "\n")+1:]
}
