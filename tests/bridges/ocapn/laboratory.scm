;;; The Goblins twin of `laboratory` in test_goblins.py, and the echo object of the benchmark.
;;; It serves them at the Unix socket that it is given, and prints the laboratory's WebSocket sturdyref.

(use-modules (goblins)
             (goblins actor-lib facet)
             (goblins actor-lib methods)
             (goblins actor-lib sealers)
             (goblins actor-lib swappable)
             (goblins ocapn captp)
             (goblins ocapn ids)
             (goblins ocapn netlayer websocket)
             (rnrs bytevectors)
             (srfi srfi-11)
             (unix-netlayer))

;; Goblins prints a backtrace for each call that breaks, which takes far longer than the call.
(module-set! the-root-module 'display-backtrace (lambda _ #t))

(define (^counter bcom count)
  (methods
   ((get) count)
   ((add digit)
    (let ((next (+ (* 10 count) digit)))
      (bcom (^counter bcom next) next)))
   ((copy) (spawn ^counter count))
   ((fail) (error "failed on purpose"))))

(define (^revoked _bcom)
  (lambda _ (error "revoked")))

(define (^laboratory _bcom mycapn)
  (define-values (seal unseal sealed?) (spawn-sealer-triplet))
  (methods
   ((counter) (spawn ^counter 0))
   ((facet target . allowed) (apply facet target allowed))
   ((revocable target)
    (let-values (((forwarder swap) (swappable target)))
      (list forwarder (spawn (lambda (_bcom) (lambda _ ($ swap (spawn ^revoked)) #t))))))
   ((promise) (call-with-values spawn-promise-and-resolver list))
   ((send target . message) (apply <- target message))
   ((call target . message) (apply $ target message))
   ((send-and-fail target . message) (apply <-np target message) (error "after sending"))
   ((call-and-fail target . message) (apply $ target message) (error "after calling"))
   ((call-and-recover target . message)
    (catch #t (lambda () (apply $ target message) (error "inside")) (lambda _ 'recovered)))
   ((on target . message)
    (on (apply <- target message) (lambda (value) (list 'then value)) #:catch (lambda _ 'caught) #:promise? #t))
   ((seal value) ($ seal value))
   ((unseal box) ($ unseal box))
   ((echo . values) values)
   ((enliven sturdyref) (<- mycapn 'enliven sturdyref))
   ((quiet)
    (let wait ((turns 3))
      (or (zero? turns)
          (on (<- seal 0) (lambda _ (wait (- turns 1))) #:promise? #t))))))

(with-vat (spawn-vat)
  (define mycapn
    (spawn-mycapn (spawn ^unix-netlayer (cadr (command-line))) (spawn ^websocket-netlayer #:encrypted? #f)))
  (define registry ($ mycapn 'get-registry))
  (define laboratory (spawn ^laboratory mycapn))
  ($ registry 'register laboratory (string->utf8 "laboratory"))
  ($ registry 'register (spawn (lambda (_bcom) list)) (string->utf8 "IO58l1laTyhcrgDKbEzFOO32MDd6zE5w"))
  (on (<- mycapn 'register laboratory 'websocket)
      (lambda (sturdyref)
        (format #t "~a\n" (ocapn-id->string sturdyref))
        (force-output))))

(let forever () (sleep 3600) (forever))
