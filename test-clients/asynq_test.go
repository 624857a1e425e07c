package clients

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/hibiken/asynq"
)

type asynqQueue struct {
	client    *asynq.Client
	inspector *asynq.Inspector
}

func startAsynq(t *testing.T, d deployment) application {
	redis := dialGoRedis(t, d)
	const often = 50 * time.Millisecond
	server := asynq.NewServerFromRedisClient(redis, asynq.Config{
		Concurrency: 2, LogLevel: asynq.FatalLevel, TaskCheckInterval: often, DelayedTaskCheckInterval: often,
		RetryDelayFunc: func(int, error, *asynq.Task) time.Duration { return 0 },
	})
	handlers := asynq.NewServeMux()
	handlers.HandleFunc("echo", echoOnSecondTry)
	handlers.HandleFunc("count", func(_ context.Context, task *asynq.Task) error { return noteRun(d.runs, task.Payload()) })
	must(t, "starting the worker", server.Start(handlers))
	t.Cleanup(server.Shutdown)
	return asynqQueue{asynq.NewClientFromRedisClient(redis), asynq.NewInspectorFromRedisClient(redis)}
}

func echoOnSecondTry(ctx context.Context, task *asynq.Task) error {
	if retries, _ := asynq.GetRetryCount(ctx); retries == 0 {
		return errors.New("once more")
	}
	_, err := task.ResultWriter().Write(task.Payload())
	return err
}

func noteRun(runs string, number []byte) error {
	file, err := os.OpenFile(runs, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, "%s\n", number)
	return errors.Join(err, file.Close())
}

func (q asynqQueue) send(n int) error {
	_, err := q.client.Enqueue(asynq.NewTask("count", fmt.Append(nil, n)), asynq.TaskID(itemKey(n)), asynq.Retention(time.Hour))
	return err
}

func (q asynqQueue) receive(n int) error {
	return retry(func() error {
		info, err := q.inspector.GetTaskInfo("default", itemKey(n))
		if err != nil {
			return err
		}
		return expect(info.State, nil)("completed")
	})
}

func (q asynqQueue) settle(int) error {
	queue, err := q.inspector.GetQueueInfo("default")
	if err != nil {
		return err
	}
	return expect(queue.Size-queue.Completed, nil)("0")
}

func (q asynqQueue) put(n int) error {
	_, err := q.client.Enqueue(asynq.NewTask("echo", nil), asynq.TaskID(itemKey(n)), asynq.Retention(time.Hour))
	if errors.Is(err, asynq.ErrTaskIDConflict) {
		return nil // An earlier try stored the task, and its reply was lost.
	}
	return err
}

func (q asynqQueue) find(n int) error {
	_, err := q.inspector.GetTaskInfo("default", itemKey(n))
	return err
}

func (q asynqQueue) exercise() error {
	task, err := q.client.Enqueue(asynq.NewTask("echo", []byte("hello")), asynq.ProcessIn(time.Millisecond), asynq.Retention(time.Hour))
	if err != nil {
		return err
	}
	err = retry(func() error {
		info, err := q.inspector.GetTaskInfo(task.Queue, task.ID)
		if err != nil {
			return err
		}
		return expect(fmt.Sprintf("%v %d %s", info.State, info.Retried, info.Result), nil)("completed 1 hello")
	})
	queue, infoErr := q.inspector.GetQueueInfo(task.Queue)
	if infoErr == nil && (queue.Completed == 0 || queue.MemoryUsage == 0) {
		infoErr = fmt.Errorf("the queue is described as %+v", queue)
	}
	return errors.Join(err, infoErr)
}
