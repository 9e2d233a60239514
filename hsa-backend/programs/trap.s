// The second-level trap handler. The kernel's own handler calls it with the wave's PC and trap id in
// ttmp0-1, its status in ttmp12, and the GPU's TrapRecord (src/abi/trap.rs) in ttmp14-15.
//
// It fills in the record, interrupts the host, and halts the wave, whose registers no longer matter.

.set RECORD_PC, 0
.set RECORD_STATUS, 8
.set RECORD_MAILBOX, 16
.set RECORD_EVENT, 24
.set DEBUG_TRAP, 3
.set GENERATION, .amdgcn.gfx_generation_number
.if GENERATION >= 12
  // STATE_PRIV stands for STATUS, and EXCP_FLAG_PRIV for TRAPSTS.
  .set TRAP_ID_FIELD, 28 | 4 << 16
  .set STATUS_HALT, 14
  .set CAUSES, 17
.else
  .set TRAP_ID_FIELD, 16 | 8 << 16
  .set STATUS_HALT, 13
  .set CAUSES, 3
.endif

// Waits for all loads and messages.
.macro drain
  .if GENERATION >= 12
    s_wait_idle
  .else
    s_waitcnt vmcnt(0) lgkmcnt(0)
  .endif
.endm

// Stores v[2:3] at an offset from v[0:1], past every cache, and waits until it is there.
.macro publish offset
  .if GENERATION >= 12
    global_store_b64 v[0:1], v[2:3], off offset:\offset scope:SCOPE_SYS
    s_wait_storecnt 0
  .elseif GENERATION >= 10
    global_store_dwordx2 v[0:1], v[2:3], off offset:\offset glc slc
    s_waitcnt_vscnt null, 0
  .elseif .amdgcn.gfx_generation_minor >= 4
    global_store_dwordx2 v[0:1], v[2:3], off offset:\offset sc0 sc1
    drain
  .else
    global_store_dwordx2 v[0:1], v[2:3], off offset:\offset glc slc
    drain
  .endif
.endm

.text
.globl coxa_trap_handler
.protected coxa_trap_handler
.type coxa_trap_handler, @function
.p2align 8
coxa_trap_handler:
  // With no debugger, a breakpoint does nothing.
  s_bfe_u32 ttmp2, ttmp1, TRAP_ID_FIELD
  s_cmp_eq_u32 ttmp2, DEBUG_TRAP
  s_cbranch_scc0 .Lreport
  s_add_u32 ttmp0, ttmp0, 4
  s_addc_u32 ttmp1, ttmp1, 0
  s_branch .Lleave

.Lreport:
  // Loads still in flight would overwrite the registers used below.
  drain
  s_mov_b64 exec, 1
  s_getreg_b32 ttmp2, hwreg(CAUSES)
  v_mov_b32 v0, ttmp14
  v_mov_b32 v1, ttmp15
  v_mov_b32 v2, ttmp2
  v_mov_b32 v3, 0
  publish RECORD_STATUS
  // The host takes a non-zero PC to mean that the record is whole.
  v_mov_b32 v2, ttmp0
  v_mov_b32 v3, ttmp1
  publish RECORD_PC

  // These never change once a queue exists, so a cached copy is as good.
  s_load_dwordx2 ttmp[2:3], ttmp[14:15], RECORD_MAILBOX
  s_load_dword ttmp4, ttmp[14:15], RECORD_EVENT
  drain
  v_mov_b32 v0, ttmp2
  v_mov_b32 v1, ttmp3
  v_mov_b32 v2, ttmp4
  v_mov_b32 v3, 0
  publish 0
  s_mov_b32 m0, ttmp4
  s_nop 0
  s_sendmsg sendmsg(MSG_INTERRUPT)
  drain

  // A wave that halts at s_endpgm cannot be preempted, so it halts here instead.
  s_getpc_b64 ttmp[0:1]
.Lhere:
  s_add_u32 ttmp0, ttmp0, .Lparked - .Lhere
  s_addc_u32 ttmp1, ttmp1, 0
  s_bitset1_b32 ttmp12, STATUS_HALT

.Lleave:
  s_and_b32 ttmp1, ttmp1, 0xffff
  // These two set the status bits that s_setreg cannot.
  s_and_b64 exec, exec, exec
  s_and_b64 vcc, vcc, vcc
.if GENERATION >= 12
  // Only from SCC to HALT, since the barrier's bit may have changed meanwhile.
  s_lshr_b32 ttmp12, ttmp12, 9
  s_setreg_b32 hwreg(HW_REG_STATE_PRIV, 9, 6), ttmp12
.else
  s_setreg_b32 hwreg(HW_REG_STATUS), ttmp12
.endif
  s_rfe_b64 ttmp[0:1]

.Lparked:
  s_sleep 127
  s_branch .Lparked
.size coxa_trap_handler, . - coxa_trap_handler

// Instruction prefetch reads past the end.
.fill 96, 4, 0xbf800000
