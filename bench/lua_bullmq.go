package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"reflect"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

const jobHeading = `| Work | Target | CPU time ratio (spread) | Server CPU, µs a job |
|---|---|---|---|
`

const (
	// bullScripts is in the installed package, since its code is not ours to keep.
	bullScripts = "./test-clients/javascript/node_modules/bullmq/dist/cjs/scripts"
	queuePrefix = "bull:mail:"
	jobCount    = 8000
	jobsAtOnce  = 16
	// firstJobTime stands in for the client's clock, so that both servers give the same replies.
	firstJobTime = 1_800_000_000_000
	lockOptions  = `"token": "0b5e8a52-7c1d-4f0e-9a36-5d2c41e7b9f8:1", "lockDuration": 30000`
)

var bullRow = row{name: "Lua: BullMQ, from adding a job to finishing it", target: "≤ 1.0"}

// A jobStep is one of BullMQ's scripts, with the keys and arguments that it sends for a job with default options.
type jobStep struct {
	name   string
	script *redis.Script
	// keys lack the queue's prefix, and have <id> for the job's number.
	keys      string
	arguments func(id int) []any
}

// jobSteps has a server turn the options into MessagePack, and Node.js print the scripts.
func jobSteps(ctx context.Context, packer *server) (steps []jobStep, err error) {
	pack := func(json string) string {
		packed, packErr := packer.client.Eval(ctx, "return cmsgpack.pack(cjson.decode(ARGV[1]))", nil, json).Text()
		err = errors.Join(err, packErr)
		return packed
	}
	job := pack(fmt.Sprintf(`[%q, "", "welcome", %d, null, null, null, null, null, null]`, queuePrefix, firstJobTime))
	jobOptions := pack(`{"attempts": 0}`)
	takeOptions := pack(`{` + lockOptions + `, "limiter": null, "name": null}`)
	finishOptions := pack(`{` + lockOptions + `, "limiter": null, "name": null, "keepJobs": {"count": -1}, "attempts": 0,
		"maxMetricsSize": "", "fpof": false, "cpof": false, "idof": false, "rdof": false}`)
	const workerKeys = "wait active prioritized events stalled limiter delayed paused meta pc "
	steps = []jobStep{
		{name: "addStandardJob", keys: "wait paused meta id completed delayed active events marker", arguments: func(id int) []any {
			return []any{job, fmt.Sprintf(`{"user":%d,"template":"welcome","locale":"en"}`, id), jobOptions}
		}},
		{name: "moveToActive", keys: workerKeys + "marker", arguments: func(id int) []any {
			return []any{queuePrefix, firstJobTime + id, takeOptions}
		}},
		{name: "moveToFinished", keys: workerKeys + "completed <id> metrics:completed marker", arguments: func(id int) []any {
			const fetchNext = 0
			return []any{id, firstJobTime + id, "returnvalue", `{"sent":true}`, "completed", fetchNext, queuePrefix, finishOptions, ""}
		}},
	}
	for i, step := range steps {
		source, nodeErr := exec.CommandContext(ctx, "node", "-p", fmt.Sprintf("require(%q).%s.content", bullScripts, step.name)).Output()
		if nodeErr != nil {
			return nil, fmt.Errorf("node cannot read %s, which make bench installs: %w", bullScripts, nodeErr)
		}
		steps[i].script = redis.NewScript(string(source))
	}
	return steps, err
}

func measureBullMQ(ctx context.Context, p plan, r row, servers [2]*server) (string, error) {
	steps, err := jobSteps(ctx, servers[1])
	if err != nil {
		return "", err
	}
	var first []any
	return growth(func(ctx context.Context, _ row, s *server) (float64, error) {
		for _, step := range steps {
			if err := step.script.Load(ctx, s.client).Err(); err != nil {
				return 0, err
			}
		}
		var replies []any
		each, err := s.nanosecondsEach(ctx, jobCount, func() (err error) {
			replies, err = s.runJobs(ctx, steps)
			return err
		})
		if err != nil {
			return 0, err
		}
		if completed, err := s.client.ZCard(ctx, queuePrefix+"completed").Result(); completed != jobCount {
			return 0, errors.Join(fmt.Errorf("%d of %d jobs were completed", completed, jobCount), err)
		}
		if first == nil {
			first = replies
		}
		for i := range replies {
			if !reflect.DeepEqual(replies[i], first[i]) {
				return 0, fmt.Errorf("a reply is %#v, but the first server's was %#v", replies[i], first[i])
			}
		}
		return each, nil
	})(ctx, p, r, servers)
}

// runJobs takes some jobs through all steps in each pipeline. A new queue numbers its jobs from 1.
func (s *server) runJobs(ctx context.Context, steps []jobStep) (replies []any, err error) {
	for first := 1; first <= jobCount; first += jobsAtOnce {
		pipeline := s.client.Pipeline()
		for _, step := range steps {
			for id := first; id < first+jobsAtOnce; id++ {
				var keys []string
				for name := range strings.FieldsSeq(step.keys) {
					keys = append(keys, queuePrefix+strings.ReplaceAll(name, "<id>", strconv.Itoa(id)))
				}
				step.script.EvalSha(ctx, pipeline, keys, step.arguments(id)...)
			}
		}
		calls, err := pipeline.Exec(ctx)
		if err != nil {
			return nil, err
		}
		for _, call := range calls {
			replies = append(replies, call.(*redis.Cmd).Val())
		}
	}
	return replies, nil
}
